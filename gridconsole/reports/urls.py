from django.urls import path

from gridconsole.reports import dashboard_views, scavenging_views, usage_views

urlpatterns = [
    path("dashboard", dashboard_views.dashboard, name="dashboard"),
    path("map", dashboard_views.node_map, name="map"),
    path("map/selection", dashboard_views.map_selection, name="map-selection"),
    path("projects/<name>", usage_views.project, name="project"),
    path("scavenging", scavenging_views.scavenging, name="scavenging"),
    path("scavenging/start", scavenging_views.start_scavenging, name="start-scavenging"),
    path("share", usage_views.fair_share, name="share"),
]
