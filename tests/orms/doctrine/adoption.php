<?php

// A worker that stays connected while its table is adopted. It prints the error, if it meets one.

require 'bootstrap.php';

$em->persist(new Photo('Before'));
$em->flush();
$em->clear();

(new PDO('pgsql:'))->exec("SELECT shardid.adopt('photos')");

try {
    $em->persist($photo = new Photo('After'));
    $em->flush();
    $photo->caption = 'Edited';
    $em->flush();
} catch (Exception $error) {
    echo $error->getMessage();
}
