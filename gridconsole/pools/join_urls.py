from django.urls import path, re_path

from gridagent.upgrades.build import WHEEL_PATH
from gridconsole.pools import join_views
from gridconsole.pools.installers import WHEEL_NAME

urlpatterns = [
    path("join", join_views.join, name="join"),
    path("join-tokens/<int:token_id>/revoke", join_views.revoke_join_token, name="revoke-join-token"),
    path("join-requests", join_views.join_requests, name="join-requests"),
    path("join-requests/answer", join_views.answer_join_requests, name="answer-join-requests"),
    path("join-requests/<int:request_id>", join_views.answer_join_request, name="answer-join-request"),
    re_path(r"^install/(?P<program>agent|service|grid|bridge)$", join_views.installer, name="installer"),
    re_path(r"^install/(?P<program>service|grid)\.ps1$", join_views.powershell_installer, name="powershell-installer"),
    path(f"install/{WHEEL_NAME}", join_views.light_wheel),
    path(WHEEL_PATH, join_views.light_wheel),
]
