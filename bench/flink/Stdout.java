import java.nio.charset.StandardCharsets;
import java.sql.Timestamp;
import java.time.LocalDate;
import java.time.LocalTime;
import java.time.format.DateTimeFormatter;
import java.util.HexFormat;
import java.util.Set;
import org.apache.flink.api.common.serialization.SerializationSchema;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.formats.common.TimestampFormat;
import org.apache.flink.formats.json.JsonFormatOptions.MapNullKeyMode;
import org.apache.flink.formats.json.JsonRowDataSerializationSchema;
import org.apache.flink.streaming.api.functions.sink.RichSinkFunction;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.connector.sink.DynamicTableSink;
import org.apache.flink.table.connector.sink.SinkFunctionProvider;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.TimestampData;
import org.apache.flink.table.factories.DynamicTableSinkFactory;
import org.apache.flink.table.types.logical.RowType;

/** Prints rows through Flink's own JSON encoder ('format' = 'json'), or in stream-x's box ('table'). */
@SuppressWarnings("deprecation")
public final class Stdout implements DynamicTableSinkFactory {
    public String factoryIdentifier() { return "stdout"; }
    public Set<ConfigOption<?>> requiredOptions() { return Set.of(); }
    public Set<ConfigOption<?>> optionalOptions() { return Set.of(); }

    public DynamicTableSink createDynamicTableSink(Context table) {
        RowType row = (RowType) table.getPhysicalRowDataType().getLogicalType();
        SerializationSchema<RowData> encoder = table.getCatalogTable().getOptions().get("format").equals("json")
                ? new JsonRowDataSerializationSchema(row, TimestampFormat.SQL, MapNullKeyMode.FAIL, "null", true, false)
                : new Box(row);
        return new DynamicTableSink() {
            public ChangelogMode getChangelogMode(ChangelogMode requested) { return requested; }
            public DynamicTableSink copy() { return this; }
            public String asSummaryString() { return factoryIdentifier(); }
            public SinkRuntimeProvider getSinkRuntimeProvider(DynamicTableSink.Context unused) {
                return SinkFunctionProvider.of(new Lines(encoder));
            }
        };
    }

    static final class Lines extends RichSinkFunction<RowData> {
        final SerializationSchema<RowData> encoder;

        Lines(SerializationSchema<RowData> encoder) { this.encoder = encoder; }

        public void open(Configuration unused) throws Exception { encoder.open(null); }

        public void invoke(RowData row, Context unused) {
            System.out.writeBytes(encoder.serialize(row));
            System.out.write('\n');
        }
    }

    static final class Box implements SerializationSchema<RowData> {
        final RowType type;
        final RowData.FieldGetter[] getters;
        final StringBuilder rule = new StringBuilder(), names = new StringBuilder(), values = new StringBuilder();

        Box(RowType type) {
            this.type = type;
            getters = new RowData.FieldGetter[type.getFieldCount()];
            for (int i = 0; i < getters.length; i++) getters[i] = RowData.createFieldGetter(type.getTypeAt(i), i);
        }

        public byte[] serialize(RowData row) {
            rule.setLength(0);
            names.setLength(0);
            values.setLength(0);
            addColumn("rowKind", row.getRowKind().name());
            for (int i = 0; i < getters.length; i++) addColumn(type.getFields().get(i).getName(), text(row, i));
            return (rule + "+\n" + names + "|\n" + rule + "+\n" + values + "|\n" + rule + "+").getBytes(StandardCharsets.UTF_8);
        }

        String text(RowData row, int column) {
            Object value = getters[column].getFieldOrNull(row);
            if (value == null) return "null";
            return switch (type.getTypeAt(column).getTypeRoot()) {
                case TIMESTAMP_WITHOUT_TIME_ZONE -> Timestamp.valueOf(((TimestampData) value).toLocalDateTime()).toString();
                case DATE -> LocalDate.ofEpochDay((int) value).toString();
                case TIME_WITHOUT_TIME_ZONE -> LocalTime.ofSecondOfDay((int) value / 1000).format(DateTimeFormatter.ISO_LOCAL_TIME);
                case VARBINARY -> "0x" + HexFormat.of().formatHex((byte[]) value);
                default -> value.toString();
            };
        }

        void addColumn(String name, String value) {
            int valueWidth = value.length();
            for (int i = 0; i < value.length(); i++) if (value.charAt(i) >= '\u4e00' && value.charAt(i) <= '\u9fa5') valueWidth++;
            int width = Math.max(name.length(), valueWidth) + 2;
            rule.append('+').append("-".repeat(width));
            centre(names, name, width - name.length());
            centre(values, value, width - valueWidth);
        }

        static void centre(StringBuilder line, String text, int spare) {
            line.append('|').append(" ".repeat(spare / 2)).append(text).append(" ".repeat(spare - spare / 2));
        }
    }
}
