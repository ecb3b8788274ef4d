"""Three ways into the members' area. SHOP_PASSWORD and SHOP_COOKIES replace the demo account's."""

import os
from decimal import Decimal
from typing import Any

from scrapy_beans import Bean, BeanSpider, Click, Fill, Login, Text, Wait

PASSWORD = os.environ.get("SHOP_PASSWORD", "oolong-4-two")
COOKIES = os.environ.get("SHOP_COOKIES", "session=demo-session")


class Offer(Bean, url="/members", each="li.offer"):
    title: str = Text("b")
    price: Decimal = Text("i")


class Members(BeanSpider):
    beans = (Offer,)

    def __init__(self, shop: str = "http://127.0.0.1:8765", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.start_urls = [shop + "/members"]
        self.login = self.login_to(shop)

    def login_to(self, shop: str) -> Login:
        raise NotImplementedError


class WithCookies(Members):
    name = "members-cookies"

    def login_to(self, shop: str) -> Login:
        return Login(shop + "/members", cookies=COOKIES)


class WithForm(Members):
    name = "members-form"

    def login_to(self, shop: str) -> Login:
        return Login(shop + "/login", form={"user": "demo", "password": PASSWORD}, reject="Wrong user or password")


class WithBrowser(Members):
    name = "members-browser"

    def login_to(self, shop: str) -> Login:
        typing = [Fill("[name=user]", "demo"), Fill("[name=password]", PASSWORD)]
        return Login(shop + "/login", actions=[*typing, Click("button"), Wait("h1, p")], expect="Welcome back")
