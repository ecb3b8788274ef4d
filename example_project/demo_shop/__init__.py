"""A small tea shop to practise on. It listens on loopback and needs only the standard library."""

from demo_shop.server import DemoShop

__all__ = ["DemoShop"]
