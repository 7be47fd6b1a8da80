from django.urls import path

from gridconsole.notices import views

urlpatterns = [
    path("notices", views.notices, name="notices"),
    path("notices/<int:notice_id>", views.follow, name="notice"),
    path("notices/read", views.mark_read, name="read-notices"),
    path("notices/settings", views.notice_settings, name="notice-settings"),
]
