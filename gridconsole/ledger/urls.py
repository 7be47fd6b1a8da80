from django.urls import path, re_path

from gridconsole.ledger import chore_views, views

urlpatterns = [
    path("datasets", views.datasets, name="datasets"),
    path("datasets/<name>", views.dataset, name="dataset"),
    path("datasets/<name>/settings", views.settings, name="dataset-settings"),
    path("datasets/<name>/delete", views.delete, name="delete-dataset"),
    # A dataset may have any name, so these are not beneath datasets/.
    path("history/import", views.import_logs, name="import-history"),
    path("history/import/check", views.check),
    re_path(r"^history/import/(?P<digest>[0-9a-f]{64})$", views.upload),
    path("history/export", views.export, name="export-history"),
    path("chores/<int:chore_id>/progress", chore_views.progress, name="chore-progress"),
    path("chores/<int:chore_id>/cancel", chore_views.cancel, name="cancel-chore"),
]
