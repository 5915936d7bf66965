import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.connector.jdbc.derby.database.dialect.DerbyDialect;
import org.apache.flink.table.connector.source.DynamicTableSource;
import org.apache.flink.table.connector.source.LookupTableSource;
import org.apache.flink.table.connector.source.lookup.LookupFunctionProvider;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.factories.DynamicTableSourceFactory;
import org.apache.flink.table.functions.FunctionContext;
import org.apache.flink.table.functions.LookupFunction;
import org.apache.flink.table.types.logical.RowType;

/** The ALL cache, which Flink's JDBC connector lacks: one scan into a hash map, by a key of one column. */
public final class WholeTable implements DynamicTableSourceFactory {
    public String factoryIdentifier() { return "whole-table"; }
    public Set<ConfigOption<?>> requiredOptions() { return Set.of(); }
    public Set<ConfigOption<?>> optionalOptions() { return Set.of(); }

    public DynamicTableSource createDynamicTableSource(Context table) {
        RowType row = (RowType) table.getPhysicalRowDataType().getLogicalType();
        HashMap<String, String> options = new HashMap<>(table.getCatalogTable().getOptions());
        return new LookupTableSource() {
            public DynamicTableSource copy() { return this; }
            public String asSummaryString() { return factoryIdentifier(); }
            public LookupRuntimeProvider getLookupRuntimeProvider(LookupContext lookup) {
                return LookupFunctionProvider.of(new RowsByKey(options, row, lookup.getKeys()[0][0]));
            }
        };
    }

    public static final class RowsByKey extends LookupFunction {
        final HashMap<String, String> options;
        final RowType type;
        final int key;
        transient Map<Object, List<RowData>> rows;

        RowsByKey(HashMap<String, String> options, RowType type, int key) {
            this.options = options;
            this.type = type;
            this.key = key;
        }

        public void open(FunctionContext unused) throws Exception {
            var converter = new DerbyDialect().getRowConverter(type);
            String query = "SELECT " + String.join(", ", type.getFieldNames()) + " FROM " + options.get("table-name");
            rows = new HashMap<>();
            try (Connection database = DriverManager.getConnection(options.get("url"), options.get("username"), options.get("password"));
                    ResultSet scan = database.createStatement().executeQuery(query)) {
                while (scan.next()) {
                    GenericRowData row = (GenericRowData) converter.toInternal(scan);
                    rows.computeIfAbsent(row.getField(key), absent -> new ArrayList<>(1)).add(row);
                }
            }
        }

        public Collection<RowData> lookup(RowData keyRow) {
            return rows.getOrDefault(((GenericRowData) keyRow).getField(0), List.of());
        }
    }
}
