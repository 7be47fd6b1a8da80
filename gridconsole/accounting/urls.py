from django.urls import path

from gridconsole.accounting import views

urlpatterns = [
    path("reports", views.reports, name="reports"),
    path("reports/csv", views.table, name="report-table"),
    path("datasets/<name>/terms", views.dataset_terms, name="dataset-terms"),
]
