from django.urls import path

from gridconsole.jobtemplates import views

urlpatterns = [
    path("templates", views.templates, name="templates"),
    path("templates/new", views.new, name="new-template"),
    path("templates/from-job/<int:job_id>", views.save_job, name="save-as-template"),
    path("templates/<int:template_id>", views.template, name="template"),
    path("templates/<int:template_id>/preview", views.preview, name="preview-template"),
    path("templates/<int:template_id>/edit", views.edit, name="edit-template"),
    path("templates/<int:template_id>/copy", views.copy, name="copy-template"),
    path("templates/<int:template_id>/delete", views.delete, name="delete-template"),
]
