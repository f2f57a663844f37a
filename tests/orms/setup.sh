# shellcheck shell=bash
# Installs the libraries that the recipes for PHP, Ruby and Java are tested with.
# The distribution's release fixes their versions.

need_packages php-cli php-pgsql php-doctrine-orm php-symfony-cache \
    ruby-activerecord ruby-railties ruby-pg rake \
    default-jdk-headless libpostgresql-jdbc-java libjackson2-databind-java \
    libeclipselink-java libhibernate3-java libjavassist-java
