from django.urls import path

from gridconsole.tuning import views

urlpatterns = [
    path("recommendations", views.recommendations, name="recommendations"),
    path("recommendations/<int:search_id>/<kind>", views.to_editor, name="edit-recommended-policy"),
    path("recommendations/<int:search_id>/<kind>/what-if", views.to_what_if, name="replay-recommendation"),
    path("self-tuning", views.self_tuning, name="self-tuning"),
]
