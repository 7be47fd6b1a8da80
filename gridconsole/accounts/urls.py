from django.contrib.auth.views import LogoutView
from django.urls import path

from gridconsole.accounts import project_views, sign_in, views
from gridconsole.accounts.sign_on import pages as sign_on_pages

urlpatterns = [
    path("login", sign_in.login, name="login"),
    path("logout", LogoutView.as_view(), name="logout"),
    path("sign-in/<int:user_id>/<token>", sign_in.sign_in_link, name="sign-in-link"),
    path("sign-in/provider", sign_in.begin_sign_on, name="sign-on"),
    path("sign-in/provider/callback", sign_in.finish_sign_on, name="sign-on-callback"),
    path("set-password/<int:user_id>/<token>", sign_in.password_link, name="password-link"),
    path("password", views.password, name="password"),
    path("tokens", views.tokens, name="tokens"),
    path("tokens/<int:token_id>/revoke", views.revoke_token, name="revoke-token"),
    path("users", views.users, name="users"),
    path("add-user", views.add_user, name="add-user"),
    path("users/<name>", views.edit_user, name="user"),
    path("users/<name>/password-link", views.new_password_link, name="new-password-link"),
    path("identities/<int:identity_id>", sign_on_pages.review, name="identity"),
    path("identities/<int:identity_id>/remove", sign_on_pages.remove, name="remove-identity"),
    path("projects", project_views.projects, name="projects"),
    path("add-project", project_views.add_project, name="add-project"),
    path("projects/<name>/edit", project_views.edit_project, name="edit-project"),
    path("projects/<name>/remove", project_views.remove_project, name="remove-project"),
    path("settings", views.change_settings, name="settings"),
    path("audit", views.audit_trail, name="audit"),
]
