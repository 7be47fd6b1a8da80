from django.urls import path

from gridconsole.reports import usage_views

urlpatterns = [
    path("projects/<name>", usage_views.project, name="project"),
    path("share", usage_views.fair_share, name="share"),
]
