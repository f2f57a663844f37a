import os

from django.conf import settings
from django.core.management import execute_from_command_line

name = os.environ["PGDATABASE"]
database = {"ENGINE": "django.db.backends.postgresql", "NAME": name, "TEST": {"NAME": f"{name}_test"}}
settings.configure(INSTALLED_APPS=["gallery"], DATABASES={"default": database})

if __name__ == "__main__":
    execute_from_command_line()
