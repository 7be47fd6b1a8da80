from django.urls import path, re_path

from gridconsole.bridges import agent_views, views
from gridconsole.protocol import BRIDGE_PATH

_PAGE = "pools/<name>/bridge"

urlpatterns = [
    path(_PAGE, views.bridge, name="bridge"),
    path(f"{_PAGE}/line", views.make_line, name="bridge-line"),
    path(f"{_PAGE}/control", views.control, name="bridge-control"),
    path(f"{_PAGE}/disconnect", views.disconnect, name="disconnect-bridge"),
    path(f"{_PAGE}/forget", views.forget_source, name="forget-source"),
    path(f"{_PAGE}/policy", views.comparison, name="comparison"),
    path(f"{_PAGE}/policy/file", views.configuration, name="bridge-configuration"),
    path(f"{_PAGE}/policy/apply", views.apply, name="apply-policy"),
    path(f"{_PAGE}/policy/adopt", views.adopt, name="adopt-queues"),
    re_path(rf"^{BRIDGE_PATH}/join/(?P<scheduler>htcondor|slurm)$", agent_views.join),
    path(f"{BRIDGE_PATH}/hello", agent_views.hello),
    path(f"{BRIDGE_PATH}/report", agent_views.report),
    path(f"{BRIDGE_PATH}/orders", agent_views.take_orders),
    path(f"{BRIDGE_PATH}/reads", agent_views.take_reads),
    path(f"{BRIDGE_PATH}/piece", agent_views.piece),
    re_path(rf"^{BRIDGE_PATH}/blobs/(?P<digest>[0-9a-f]{{64}})$", agent_views.blob),
]
