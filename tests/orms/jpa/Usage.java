import com.fasterxml.jackson.databind.ObjectMapper;
import java.util.ArrayList;
import java.util.Map;
import javax.persistence.Persistence;

/** Takes a persistence unit and a JDBC URL. */
public class Usage {
    public static void main(String[] arguments) throws Exception {
        var factory = Persistence.createEntityManagerFactory(arguments[0], Map.of(
            "javax.persistence.jdbc.driver", "org.postgresql.Driver",
            "javax.persistence.jdbc.url", arguments[1],
            "javax.persistence.jdbc.user", System.getenv("PGUSER")));
        var manager = factory.createEntityManager();

        manager.getTransaction().begin();
        manager.createNativeQuery("CREATE TEMP TABLE visits (id serial)").executeUpdate();
        manager.createNativeQuery("INSERT INTO visits DEFAULT VALUES").executeUpdate();
        var photos = new ArrayList<Photo>();
        for (int n = 0; n < 100; n++) {
            var photo = new Photo();
            photo.caption = n == 0 ? "Sunrise" : "Photo " + n;
            manager.persist(photo);
            photos.add(photo);
        }
        manager.getTransaction().commit();
        manager.clear();

        for (var photo : photos) {
            var found = manager.find(Photo.class, photo.id);
            if (found == null || !found.caption.equals(photo.caption)) {
                throw new AssertionError(photo.caption + " was given the key " + photo.id);
            }
        }
        System.out.println(new ObjectMapper().writeValueAsString(photos.get(0)));
        factory.close();
    }
}
