<?php

require 'bootstrap.php';

$tool = new Doctrine\ORM\Tools\SchemaTool($em);
foreach ($tool->getUpdateSchemaSql($em->getMetadataFactory()->getAllMetadata()) as $statement) {
    echo "$statement;\n";
}
