<?php

require 'bootstrap.php';

$photos = array_map(fn ($caption) => new Photo($caption), ['Sunrise', ...range(1, 100)]);
array_map($em->persist(...), $photos);
$em->flush();
$em->clear();
foreach ($photos as $photo) {
    assert($em->find(Photo::class, $photo->id)->caption === $photo->caption);
}

echo json_encode($em->find(Photo::class, $photos[0]->id));
