from django.urls import path

from gridconsole.ledger import chore_views

urlpatterns = [
    path("chores/<int:chore_id>/progress", chore_views.progress, name="chore-progress"),
    path("chores/<int:chore_id>/cancel", chore_views.cancel, name="cancel-chore"),
]
