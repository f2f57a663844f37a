<?php

require 'photos.php';

$pdo = new PDO('pgsql:');
$pdo->exec('CREATE TEMP TABLE visits (id serial); INSERT INTO visits DEFAULT VALUES');
$posted = postPhoto($pdo, 'Sunrise');

$find = $pdo->prepare('SELECT caption FROM photos WHERE id = ?');
$find->execute([json_decode($posted)->id]);
assert($find->fetchColumn() === 'Sunrise', "no photo is $posted");

$many = $pdo->query("INSERT INTO photos (caption) VALUES ('x'), ('y') RETURNING id");
assert($many->fetchAll(PDO::FETCH_COLUMN)[1] === (int) $pdo->lastInsertId());

$pdo->exec('INSERT INTO visits DEFAULT VALUES');
assert($pdo->lastInsertId() === '2');

echo $posted;
