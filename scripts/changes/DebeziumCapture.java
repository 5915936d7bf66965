import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.util.Properties;

/** Prints each event's key, a tab and its value. Arguments: the port, a server id, and whether to include schemas. */
public class DebeziumCapture {
  public static void main(String[] arguments) {
    Properties settings = new Properties();
    settings.put("name", "capture");
    settings.put("connector.class", "io.debezium.connector.mysql.MySqlConnector");
    settings.put("offset.storage", "org.apache.kafka.connect.storage.MemoryOffsetBackingStore");
    settings.put("schema.history.internal", "io.debezium.relational.history.MemorySchemaHistory");
    settings.put("database.hostname", "127.0.0.1");
    settings.put("database.port", arguments[0]);
    settings.put("database.user", "capture");
    settings.put("database.password", "capture");
    settings.put("database.server.id", arguments[1]);
    settings.put("database.include.list", "shop");
    settings.put("topic.prefix", "source");
    settings.put("record.processing.threads", "1");
    settings.put("converter.schemas.enable", arguments[2]);
    DebeziumEngine.create(Json.class)
        .using(settings)
        .notifying(event -> System.out.println(event.key() + "\t" + event.value()))
        .build()
        .run();
  }
}
