<persistence xmlns="http://java.sun.com/xml/ns/persistence" version="2.0">
  <persistence-unit name="eclipselink">
    <provider>org.eclipse.persistence.jpa.PersistenceProvider</provider>
    <class>Photo</class>
    <shared-cache-mode>NONE</shared-cache-mode>
    <validation-mode>NONE</validation-mode>
    <properties>
      <property name="eclipselink.jdbc.batch-writing" value="JDBC"/>
      <property name="eclipselink.logging.level" value="OFF"/>
    </properties>
  </persistence-unit>
  <persistence-unit name="hibernate">
    <provider>org.hibernate.ejb.HibernatePersistence</provider>
    <class>Photo</class>
    <validation-mode>NONE</validation-mode>
    <properties>
      <property name="hibernate.jdbc.batch_size" value="50"/>
      <property name="hibernate.hbm2ddl.auto" value="validate"/>
    </properties>
  </persistence-unit>
</persistence>
