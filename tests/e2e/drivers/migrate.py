"""Runs the migrations of Django's own applications forwards, and uses what they made."""

import os

import django
from django.conf import settings
from django.core.management import call_command

APPLICATIONS = ["auth", "contenttypes", "sessions", "sites", "redirects", "flatpages"]

settings.configure(
    DATABASES={
        "default": {
            "ENGINE": "django.db.backends.postgresql",
            "NAME": os.environ["PGDATABASE"],
            "OPTIONS": {"options": "-c search_path=tool"},
        }
    },
    INSTALLED_APPS=[f"django.contrib.{name}" for name in APPLICATIONS],
    TIME_ZONE="Asia/Tokyo",
)
django.setup()
call_command("migrate", verbosity=0)
call_command("migrate", "flatpages", "zero", verbosity=0)

groups = django.apps.apps.get_model("auth.Group").objects
for number in range(10):
    groups.create(name=number)

# Outside a transaction, iterator() declares a cursor WITH HOLD.
print(sum(int(group.name) for group in groups.iterator(chunk_size=2)))
with django.db.connection.cursor() as cursor:
    cursor.execute("SHOW TimeZone")
    print(*cursor.fetchone())
