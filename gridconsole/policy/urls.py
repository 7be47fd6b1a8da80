from django.urls import path

from gridconsole.policy import views

urlpatterns = [
    path("policy", views.policy, name="policy"),
    path("policy/import", views.import_file, name="import-policy"),
    path("policy/history", views.versions, name="policy-history"),
    path("policy/versions/<int:number>", views.version, name="policy-version"),
    path("policy/versions/<int:number>/export", views.export, name="export-policy"),
    path("policy/versions/<int:number>/rollback", views.roll_back, name="roll-back-policy"),
]
