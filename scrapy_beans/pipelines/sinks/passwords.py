from scrapy_beans.secrets import Passwords, refuse_raw_password

__all__ = ["Passwords", "refuse_raw_password"]
