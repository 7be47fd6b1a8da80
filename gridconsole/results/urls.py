from django.urls import path

from gridconsole.results import views

urlpatterns = [
    path("storage", views.storage, name="storage"),
    path("storage/delete", views.delete, name="delete-files"),
    path("storage/quota", views.set_quota, name="set-quota"),
]
