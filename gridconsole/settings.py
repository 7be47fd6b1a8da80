"""Django settings. What a site may change is read from GRIDCONSOLE_* variables, listed in docs/running.md."""

import hashlib
import os
from collections.abc import MutableMapping
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote, urlsplit

import environ

from gridconsole import redaction
from gridconsole.accounts.sign_on import config as _sign_on
from gridconsole.datadir import DataDir

env = environ.Env()
env.prefix = "GRIDCONSOLE_"
_data = DataDir()
_package = Path(__file__).resolve().parent
# A wheel carries templates and static files inside the package; a checkout keeps them beside it.
_assets = _package if (_package / "templates").is_dir() else _package.parent

DEBUG = env.bool("DEBUG", default=False)
SECRET_KEY = env.str("SECRET_KEY", default="") or _data.secret_key()
# Keeps apart the cookies and Redis names of consoles that share a host or a Redis.
CONSOLE_ID = hashlib.sha256(f"console id {SECRET_KEY}".encode()).hexdigest()[:10]

_last_url = _data.public_url.read_text() if _data.public_url.exists() else "http://127.0.0.1:8000"
PUBLIC_URL: str = (env.str("PUBLIC_URL", default="") or _last_url).rstrip("/")
_public = urlsplit(PUBLIC_URL)
# The prefix is a part of every route, so that `reverse` gives it in any process or thread.
URL_PREFIX = _public.path
_public_host = f"[{_public.hostname}]" if ":" in (_public.hostname or "") else _public.hostname
ALLOWED_HOSTS = [_public_host, "localhost", "127.0.0.1", "[::1]", *env.list("ALLOWED_HOSTS", default=[])]
CSRF_TRUSTED_ORIGINS = [f"{_public.scheme}://{_public.netloc}"]

OUTPUT_LIMIT_BYTES: int = min(max(env.int("OUTPUT_LIMIT_MB", default=32), 1), 2048) * 1024**2
STORAGE_QUOTA_MB: int = max(env.int("STORAGE_QUOTA_MB", default=100 * 1024), 0)
# For each of these, 0 is for ever.
KEEP_OUTPUT_DAYS: int = min(max(env.int("KEEP_OUTPUT_DAYS", default=90), 0), 36500)
KEEP_RESULTS_DAYS: int = min(max(env.int("KEEP_RESULTS_DAYS", default=30), 0), 36500)
KEEP_INPUTS_DAYS: int = min(max(env.int("KEEP_INPUTS_DAYS", default=14), 0), 36500)
KEEP_PARTIAL_DAYS: int = min(max(env.int("KEEP_PARTIAL_DAYS", default=2), 0), 36500)
EXPIRE_OLDER_OUTPUT: bool = env.bool("EXPIRE_OLDER_OUTPUT", default=False)
NODE_LOST_S: float = env.float("NODE_LOST_S", default=60.0)
ALERT_AFTER_S: float = max(env.float("ALERT_AFTER_S", default=30.0), 1.0)
STALLED_AFTER_S: float = env.float("STALLED_AFTER_S", default=600.0)
MAIL_URL: str = env.str("MAIL_URL", default="").strip()
MAIL_EVERY_S: float = min(max(env.float("MAIL_EVERY_S", default=300.0), 1.0), 6 * 3600)
DATA_DIR = _data.path
CONFIG_FILE_IS_NAMED = bool(env.str("CONFIG", default=""))  # Then its absence is a mistake.
CONFIG_FILE = Path(env.str("CONFIG", default="") or _data.config).expanduser().absolute()
# Set by `up`, which removes the file once everything that it starts is ready.
STARTING_FILE: str = env.str("STARTING_FILE", default="")
IS_DEMO = _data.is_demo
# The demo's jobs may run as whoever started it, so a real console's provider must let nobody in.
SIGN_ON: _sign_on.SignOn | None = None if IS_DEMO else _sign_on.read(os.environ)

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.contrib.humanize",
    "axes",
    "django_htmx",
    "django_tables2",
    "lucide",
    "ninja",
    "servestatic",
    "gridconsole.ui",
    "gridconsole.accounts",
    "gridconsole.pools",
    "gridconsole.policy",
    "gridconsole.storage",
    "gridconsole.packages",
    "gridconsole.jobs",
    "gridconsole.results",
    "gridconsole.workflows",
    "gridconsole.workers",
    "gridconsole.jobtemplates",
    "gridconsole.notices",
    "gridconsole.health",
    "gridconsole.upgrades",
    "gridconsole.elastic",
    "gridconsole.alerts",
    "gridconsole.ledger",
    "gridconsole.bridges",
    "gridconsole.accounting",
    "gridconsole.whatif",
    "gridconsole.tuning",
    "gridconsole.reports",
    "gridconsole.control",
]
MIDDLEWARE = [
    "gridconsole.ui.assets.CompressedStaticMiddleware",
    "django.middleware.security.SecurityMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "axes.middleware.AxesMiddleware",
    "gridconsole.ui.middleware.PageMiddleware",
]
ROOT_URLCONF = "gridconsole.urls"
ASGI_APPLICATION = "gridconsole.asgi.application"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_assets / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": [
                "django.contrib.humanize.templatetags.humanize",
                "django.templatetags.static",
                "gridconsole.ui.tags",
                "lucide.templatetags.lucide",
            ],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "gridconsole.pools.navigation.context",
                "gridconsole.alerts.navigation.context",
                "gridconsole.notices.navigation.context",
                "gridconsole.ui.demo.context",
            ],
        },
    }
]
DJANGO_TABLES2_TEMPLATE = "ui/table.html"

if _database_url := env.str("DATABASE_URL", default=""):
    if not _database_url.startswith(("postgres://", "postgresql://", "sqlite://")):
        raise ValueError("GRIDCONSOLE_DATABASE_URL must start with postgres:// or sqlite://")
    try:
        _database = env.db_url_config(_database_url)
    except ValueError:
        _database = {}
    if not _database or redaction.has_split_password(_database_url):
        raise redaction.unreadable_url("GRIDCONSOLE_DATABASE_URL")
else:
    _database = {"ENGINE": "django.db.backends.sqlite3", "NAME": _data.database}
if "sqlite" in _database.get("ENGINE", ""):
    _database["ENGINE"] = "gridconsole.sqlite"
    _database["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
    }
else:
    _database["HOST"] = unquote(_database.get("HOST", ""))  # libpq's way to name a socket's folder is %2Frun%2F...
    _database.setdefault("OPTIONS", {})["pool"] = {"min_size": 1, "max_size": env.int("DATABASE_POOL", default=30)}
    _database["CONN_HEALTH_CHECKS"] = True
DATABASES = {"default": _database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

PRIVATE_REDIS = not env.str("REDIS_URL", default="")
REDIS_URL: str = f"unix://{_data.redis_socket}" if PRIVATE_REDIS else env.str("REDIS_URL")
try:
    urlsplit(REDIS_URL).port  # noqa: B018  It is parsed only when it is read.
except ValueError:
    raise redaction.unreadable_url("GRIDCONSOLE_REDIS_URL") from None
if redaction.has_split_password(REDIS_URL):
    raise redaction.unreadable_url("GRIDCONSOLE_REDIS_URL")
CHANNEL_LAYERS = {
    "default": {
        # Unlike the core layer, this one has no capacity to overflow, and carries on after Redis restarts.
        "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
        "CONFIG": {"hosts": [{"address": REDIS_URL, "max_connections": 1000}], "prefix": f"{CONSOLE_ID}:"},
    }
}
CELERY_BROKER_URL = REDIS_URL.replace("unix://", "redis+socket://", 1)
CELERY_BROKER_TRANSPORT_OPTIONS = {"global_keyprefix": f"{CONSOLE_ID}:"}
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_IMPORTS = ["gridconsole.reports.task_totals"]
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_DEFAULT_QUEUE = "background"
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = True
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False

AUTH_USER_MODEL = "accounts.User"
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = "login"
LOGIN_REDIRECT_URL = "overview"
LOGOUT_REDIRECT_URL = "login"
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = 0.25
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_RESET_ON_SUCCESS = True
AXES_DISABLE_ACCESS_LOG = True
AXES_LOCKOUT_CALLABLE = "gridconsole.accounts.sign_in.locked_out"

CSRF_FAILURE_VIEW = "gridconsole.ui.problems.forgery_suspected"
_cookie_id = CONSOLE_ID + URL_PREFIX.replace("/", "-")  # Or one from before a change of prefix would hide the new one.
SESSION_COOKIE_NAME = f"session-{_cookie_id}"
CSRF_COOKIE_NAME = f"csrf-{_cookie_id}"
ZONE_COOKIE_NAME = f"zone-{_cookie_id}"
SESSION_COOKIE_PATH = CSRF_COOKIE_PATH = f"{URL_PREFIX}/"
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _public.scheme == "https"
if _public.scheme == "https":
    # A browser applies this to every port of a host, so on localhost it would shut out a later plain `./run`.
    SECURE_HSTS_SECONDS = max(env.int("HSTS_DAYS", default=0 if _public_host == "localhost" else 365), 0) * 86400
    SILENCED_SYSTEM_CHECKS = [
        # No redirect to HTTPS. The one port either speaks only TLS, or is behind a proxy that ends TLS and does the
        # redirecting. There the local agent, `grid` and health checks use plain HTTP on purpose.
        "security.W008",
        # HSTS leaves out subdomains, and so cannot be preloaded: those names, often the nodes', are not ours to bind.
        "security.W005",
        "security.W021",
    ]
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "script-src": ["'self'"],
        "object-src": ["'none'"],
        "style-src": ["'self'", "'unsafe-inline'"],  # plotly.js injects its styles.
        "img-src": ["'self'", "data:", "blob:"],
        "base-uri": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
    }
}
DATA_UPLOAD_MAX_MEMORY_SIZE = 4 * 1024**2

_plotly = find_spec("plotly")
assert _plotly and _plotly.origin
STATIC_URL = f"{URL_PREFIX}/static/"
STATICFILES_DIRS = [_assets / "static", ("plotly", Path(_plotly.origin).parent / "package_data")]
SERVESTATIC_USE_FINDERS = True
SERVESTATIC_MAX_AGE = 365 * 86400


def _guard_static_file(headers: MutableMapping[str, str], path: str, url: str) -> None:
    """These are served ahead of the middleware that guards pages, and an SVG opened by itself is a page."""
    headers["Content-Security-Policy"] = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"
    headers["X-Content-Type-Options"] = "nosniff"


SERVESTATIC_ADD_HEADERS_FUNCTION = _guard_static_file
STORAGES = {
    "default": {
        "BACKEND": "gridconsole.jobs.storage.DurableStorage",
        "OPTIONS": {"location": _data.files, "file_permissions_mode": 0o600, "directory_permissions_mode": 0o700},
    },
    "staticfiles": {"BACKEND": "gridconsole.ui.assets.VersionedStaticStorage"},
}
if (_bucket := env.str("S3_BUCKET", default="")) and not IS_DEMO:
    if not find_spec("boto3") or not find_spec("storages"):
        raise ValueError("GRIDCONSOLE_S3_BUCKET needs gridconsole's `s3` extra, as in `pip install '.[s3]'`")
    _s3_names = {"endpoint_url": "ENDPOINT", "region_name": "REGION", "access_key": "KEY_ID", "secret_key": "SECRET"}
    _s3 = {option: env.str(f"S3_{name}", default=None) for option, name in _s3_names.items()}
    _s3["bucket_name"], _, _s3["location"] = _bucket.strip("/").partition("/")
    STORAGES["default"] = {"BACKEND": "gridconsole.storage.bucket.BucketStorage", "OPTIONS": _s3}
STATIC_ROOT = _data.path / "static"

USE_I18N = False
TIME_ZONE = "UTC"
_log_level = env.str("LOG_LEVEL", default="WARNING").upper()
_secrets = [SECRET_KEY, SIGN_ON.client_secret if SIGN_ON else "", env.str("S3_SECRET", default="")]
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "plain": {
            "()": redaction.Formatter,
            "secrets": [*_secrets, *redaction.passwords_in(_database_url, REDIS_URL, MAIL_URL)],
            "fmt": "%(asctime)s %(name)s: %(message)s",
            "datefmt": "%H:%M:%S",
        }
    },
    "handlers": {
        "stderr": {"class": "logging.StreamHandler", "formatter": "plain"},
        "none": {"class": "logging.NullHandler"},
    },
    "root": {"handlers": ["stderr"], "level": _log_level},
    "loggers": {
        # A refused request is not news, and its path may hold a sign-in link.
        "django": {"handlers": [], "level": "ERROR"},
        "django.security.DisallowedHost": {"level": "CRITICAL"},
        # It reconnects by itself, but logs a traceback for each try while Redis is away.
        "channels_redis": {"level": "CRITICAL"},
        # What these say may quote the URL of a destination for alerts, which is a secret.
        "apprise": {"handlers": ["none"], "level": "WARNING", "propagate": False},
        "urllib3": {"level": "CRITICAL"},
        # At debug, these quote each socket's headers and messages, and a sign-on's PKCE verifier.
        "uvicorn.error": {"level": "INFO" if _log_level in ("DEBUG", "NOTSET") else _log_level},
        "authlib": {"level": "WARNING"},
        "botocore": {"level": "WARNING"},  # And this, signed requests.
    },
}
