from django.conf import settings
from django.urls import URLPattern, URLResolver, include, path, re_path

from gridconsole import protocol
from gridconsole.api import api
from gridconsole.control import agent_views, health
from gridconsole.packages import agent_views as package_views
from gridconsole.reports import metrics
from gridconsole.reports import views as reports
from gridconsole.ui import problems

_routes: list[URLPattern | URLResolver] = [
    path("api/v1/", api.urls),
    path("", reports.overview, name="overview"),
    path("jump", reports.jump, name="jump"),
    path("", include("gridconsole.jobs.urls")),
    path("", include("gridconsole.results.urls")),
    path("", include("gridconsole.workflows.urls")),
    path("", include("gridconsole.jobfiles.urls")),
    path("", include("gridconsole.packages.urls")),
    path("", include("gridconsole.jobtemplates.urls")),
    path("", include("gridconsole.policy.urls")),
    path("", include("gridconsole.policy.booking_urls")),
    path("", include("gridconsole.pools.urls")),
    path("", include("gridconsole.pools.join_urls")),
    path("", include("gridconsole.upgrades.urls")),
    path("", include("gridconsole.health.urls")),
    path("", include("gridconsole.elastic.urls")),
    path("", include("gridconsole.bridges.urls")),
    path("", include("gridconsole.accounts.urls")),
    path("", include("gridconsole.reports.urls")),
    path("", include("gridconsole.alerts.urls")),
    path("", include("gridconsole.notices.urls")),
    path("", include("gridconsole.ledger.urls")),
    path("", include("gridconsole.accounting.urls")),
    path("", include("gridconsole.whatif.urls")),
    path("", include("gridconsole.tuning.urls")),
    path("metrics", metrics.serve, name="metrics"),
    path("healthz", health.healthz),
    path(protocol.PACKAGES_PATH, package_views.packages),
    path(protocol.JOIN_PATH, agent_views.join),
    re_path(rf"^{protocol.BLOBS_PATH}/(?P<digest>[0-9a-f]{{64}})$", agent_views.blob),
    re_path(rf"^{protocol.HANDED_PATH}/(?P<job_id>[0-9]{{1,18}})/(?P<index>[0-9]{{1,10}})$", agent_views.handed),
    re_path(rf"^{protocol.SHARED_PATH}/(?P<job_id>[0-9]{{1,18}})/(?P<digest>[0-9a-f]{{64}})$", agent_views.shared),
    re_path(
        rf"^{protocol.BUNDLES_PATH}/(?P<attempt_id>[0-9]{{1,18}})/(?P<kind>outputs|checkpoint)/(?P<digest>[0-9a-f]{{64}})$",
        agent_views.bundle,
    ),
    re_path(
        rf"^{protocol.OUTPUT_PATH}/(?P<attempt_id>[0-9]{{1,18}})/(?P<stream>stdout|stderr)/(?P<offset>[0-9]{{1,10}})$",
        agent_views.output,
    ),
]
urlpatterns = [path(f"{settings.URL_PREFIX}/".lstrip("/"), include(_routes))] if settings.URL_PREFIX else _routes
handler400 = problems.bad_request
handler404 = problems.not_found
handler500 = problems.server_error
