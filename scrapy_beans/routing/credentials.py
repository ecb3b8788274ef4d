from scrapy_beans.secrets import SECRET_NAME, hide_credentials

__all__ = ["SECRET_NAME", "hide_credentials"]
