<?php

use Doctrine\DBAL\DriverManager;
use Doctrine\ORM\EntityManager;
use Doctrine\ORM\ORMSetup;
use Symfony\Component\Cache\Adapter\ArrayAdapter;

require 'Doctrine/ORM/autoload.php';
require 'Symfony/Component/Cache/autoload.php';
require 'src/NextId.php';
require 'src/Photo.php';

$config = ORMSetup::createAttributeMetadataConfiguration(['src'], true, 'proxies', new ArrayAdapter());
require 'config/schema_filter.php';
$parameters = ['driver' => 'pdo_pgsql', 'dbname' => getenv('PGDATABASE'), 'user' => getenv('PGUSER')];
$em = new EntityManager(DriverManager::getConnection($parameters, $config), $config);
