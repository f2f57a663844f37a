import json

from django.db import connection
from django.test import TestCase, TransactionTestCase

from .models import Photo, post_photo


class Minting:
    def test_the_role_is_ordinary(self):
        with connection.cursor() as cursor:
            self.assertEqual(cursor.execute("SHOW is_superuser").fetchone(), ("off",))

    def test_a_photo_is_found_by_the_id_in_its_json(self):
        posted = json.loads(post_photo("Sunrise"))
        self.assertGreater(int(posted["id"]), 2**53)
        self.assertEqual(Photo.objects.get(id=posted["id"]).caption, "Sunrise")

    def test_bulk_create_gives_each_photo_its_id(self):
        photos = Photo.objects.bulk_create(Photo(caption=str(n)) for n in range(100))
        stored = Photo.objects.filter(id__gt=2**53).values_list("id", "caption")
        self.assertEqual({photo.id: photo.caption for photo in photos}, dict(stored))


class RolledBack(Minting, TestCase):
    pass


class Flushed(Minting, TransactionTestCase):
    reset_sequences = True
