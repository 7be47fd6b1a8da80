from django.urls import path

from gridconsole.whatif import views

urlpatterns = [
    path("what-if", views.what_if, name="what-if"),
    path("what-if/draft", views.from_editor, name="replay-draft"),
    path("what-if/<int:replay_id>", views.replay, name="replay"),
    path("what-if/<int:replay_id>/edit", views.to_editor, name="edit-replayed-policy"),
    path("what-if/<int:replay_id>/tables/<name>", views.table, name="replay-table"),
]
