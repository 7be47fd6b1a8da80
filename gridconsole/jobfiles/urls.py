from django.urls import path

from gridconsole.jobfiles import views

urlpatterns = [path("submit/file", views.submit_file, name="submit-file")]
