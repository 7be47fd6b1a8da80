"""A site's OpenID Connect provider: django-oauth-toolkit, with a sign-in page that asks only who you are.

Run as a program, with a folder for its database. It prints its port, and ends when its standard input does.
"""

import json
import sys
import threading
from pathlib import Path

import django
from django.conf import settings
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse, HttpResponseRedirect
from django.urls import include, path
from joserfc.jwk import RSAKey
from werkzeug.serving import make_server

settings.configure(
    SECRET_KEY="campus",
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    LOGIN_URL="/login",
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "django.contrib.sessions", "oauth2_provider"],
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
    ],
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}],
    DATABASES={
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": Path(sys.argv[1], "campus.sqlite3"),
            "OPTIONS": {"init_command": "PRAGMA synchronous=OFF"},
        }
    },
    MIGRATION_MODULES=dict.fromkeys(["auth", "contenttypes", "sessions", "oauth2_provider"]),
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
    SECURE_PROXY_SSL_HEADER=("HTTP_X_FORWARDED_PROTO", "https"),
    OAUTH2_PROVIDER={
        "OIDC_ENABLED": True,
        "PKCE_REQUIRED": True,
        "OIDC_RSA_PRIVATE_KEY": RSAKey.generate_key().as_pem(private=True).decode(),
        "OAUTH2_VALIDATOR_CLASS": f"{__name__}.Directory",
        "SCOPES": {"openid": "", "profile": "", "email": ""},
    },
)
django.setup()

from django.contrib import auth  # noqa: E402  These import models.
from oauth2_provider.models import Application  # noqa: E402
from oauth2_provider.oauth2_validators import OAuth2Validator  # noqa: E402

claims_by_subject = {}


class Directory(OAuth2Validator):
    oidc_claim_scope = None

    def get_additional_claims(self, request):
        subject = request.user.get_username()
        return {"sub": subject, **claims_by_subject.get(subject, {})} if subject else {}


def login(request):
    if request.method == "GET":
        return HttpResponse('<form method="post"><label>Subject <input name="sub"></label><button>Go</button></form>')
    auth.login(request, auth.get_user_model().objects.get_or_create(username=request.POST["sub"])[0])
    return HttpResponseRedirect(request.GET["next"])


def set_claims(request, subject):
    claims_by_subject[subject] = json.loads(request.body)
    return HttpResponse()


def set_client(request, client_id):
    kind = {"authorization_grant_type": "authorization-code", "algorithm": "RS256", "skip_authorization": True}
    Application.objects.update_or_create(client_id=client_id, defaults=kind | json.loads(request.body))
    return HttpResponse()


urlpatterns = [
    path("campus/", include("oauth2_provider.urls")),
    path("login", login),
    path("people/<subject>", set_claims),
    path("clients/<client_id>", set_client),
]

call_command("migrate", run_syncdb=True, verbosity=0)
server = make_server("127.0.0.1", 0, get_wsgi_application())
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.port, flush=True)
sys.stdin.read()
