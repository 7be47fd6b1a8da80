from django.urls import path, re_path

from gridconsole.jobs import queue_views, suggestion_views, views

urlpatterns = [
    path("jobs", queue_views.queue, name="jobs"),
    path("jobs/bulk", queue_views.bulk, name="bulk"),
    path("submit", views.submit, name="submit"),
    path("submit/suggestion", suggestion_views.suggestion, name="suggestion"),
    path("jobs/<int:job_id>", views.job, name="job"),
    path("jobs/<int:job_id>/edit", views.edit, name="edit-job"),
    path("jobs/<int:job_id>/cancel-task", views.cancel_task, name="cancel-task"),
    re_path(r"^jobs/(?P<job_id>[0-9]{1,18})/(?P<action>cancel|hold|release|retry)$", views.act, name="act"),
]
