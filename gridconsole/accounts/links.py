"""One-time links. Nothing is stored: a link stops working when its user next signs in or sets a password."""

from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.urls import reverse

from gridconsole.accounts.models import User
from gridconsole.ui.addresses import absolute
from gridconsole.ui.refusals import NotFound


class OneTimeLink(PasswordResetTokenGenerator):
    def __init__(self, route: str) -> None:
        super().__init__()
        self.key_salt = self._route = route

    def _make_hash_value(self, user: AbstractBaseUser, timestamp: int) -> str:
        # Django's own drops the fraction of a second, which would let a link used promptly be used again.
        return f"{user.pk}|{user.password}|{user.last_login and user.last_login.timestamp()}|{timestamp}"

    def url_for(self, user: User) -> str:
        return absolute(reverse(self._route, args=[user.id, self.make_token(user)]))

    def user_of(self, user_id: int, token: str) -> User:
        user = User.objects.filter(id=user_id, is_active=True).first()
        if user is None or not self.check_token(user, token):
            raise NotFound(
                "This link has been used or has expired. An admin can make another on the Users page, "
                "or on the console's machine with: gridconsole user link NAME"
            )
        return user


def sign_on_callback() -> str:
    return absolute(reverse("sign-on-callback"))


SIGN_IN = OneTimeLink("sign-in-link")
SET_PASSWORD = OneTimeLink("password-link")
