from django.urls import path, re_path

from gridconsole.packages import views

urlpatterns = [
    path("packages", views.packages, name="packages"),
    # A package may have any name, so these are not beneath packages/.
    path("publish", views.publish, name="publish-package"),
    re_path(r"^publish/(?P<digest>[0-9a-f]{64})$", views.upload),
    path("watch", views.watch, name="watch-repository"),
    path("packages/<name>", views.package, name="package"),
    path("packages/<name>/settings", views.share, name="package-settings"),
    re_path(
        r"^packages/(?P<name>[^/]+)/(?P<action>check|unwatch|remove|remove-version)$", views.act, name="package-action"
    ),
]
