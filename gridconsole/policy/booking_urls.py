from django.urls import path

from gridconsole.policy import booking_views

urlpatterns = [
    path("bookings", booking_views.calendar, name="bookings"),
    path("book", booking_views.book, name="book"),
    path("maintenance", booking_views.plan_maintenance, name="maintenance"),
    path("bookings/<int:booking_id>/cancel", booking_views.cancel, name="cancel-booking"),
]
