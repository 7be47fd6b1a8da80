from django.urls import path, re_path

from gridconsole.workflows import views

urlpatterns = [
    path("workflows", views.workflows, name="workflows"),
    path("workflows/<int:workflow_id>", views.workflow, name="workflow"),
    re_path(
        r"^workflows/(?P<workflow_id>[0-9]{1,18})/(?P<action>cancel|hold|release|rerun)$",
        views.act,
        name="act-on-workflow",
    ),
]
