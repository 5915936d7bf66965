import java.io.BufferedOutputStream;
import java.io.FileOutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.metrics.Counter;
import org.apache.flink.metrics.Metric;
import org.apache.flink.metrics.MetricConfig;
import org.apache.flink.metrics.MetricGroup;
import org.apache.flink.metrics.reporter.MetricReporter;
import org.apache.flink.metrics.reporter.MetricReporterFactory;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;

/**
 * Runner SECONDS (SCRIPT OUTPUT)...: runs each script on a local Flink at parallelism 1, printing to OUTPUT.
 *
 * <p>Ten times a second, SCRIPT.progress gets a line: records read, the JVM's CPU seconds, and wall seconds.
 * The JVM exits SECONDS after the last job's first record, if that job has not ended by then.
 */
public final class Runner {
    /** Flink's SQL client runs SET itself, and executeSql refuses it. */
    static final Pattern SET = Pattern.compile("SET '(.*)' = '(.*)'");
    static volatile Counter recordsRead;

    public static void main(String[] arguments) {
        try {
            for (int i = 1; i < arguments.length; i += 2) {
                boolean last = i + 2 == arguments.length;
                run(arguments[i], arguments[i + 1], last ? Double.parseDouble(arguments[0]) : Double.POSITIVE_INFINITY);
            }
        } catch (Throwable failure) {
            failure.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
        System.exit(0);
    }

    static void run(String script, String output, double seconds) throws Exception {
        // Flink's print sink makes a system call per row. Only a reader that waits for each row needs that.
        boolean live = output.equals("/dev/stdout");
        System.setOut(new PrintStream(new BufferedOutputStream(new FileOutputStream(output), 1 << 16), live, StandardCharsets.UTF_8));
        recordsRead = null;
        TableEnvironment flink = TableEnvironment.create(configuration());
        TableResult job = null;
        for (String statement : Files.readString(Path.of(script)).replaceAll("--.*", "").split("(?m);$")) {
            Matcher set = SET.matcher(statement.strip());
            if (set.matches()) flink.getConfig().set(set.group(1), set.group(2));
            else if (!statement.isBlank()) job = flink.executeSql(statement);
        }
        if (live) job.await();
        try (PrintStream progress = new PrintStream(script + ".progress")) {
            double deadline = Double.MAX_VALUE;
            for (CompletableFuture<?> end = job.getJobClient().orElseThrow().getJobExecutionResult(); !endsSoon(end); ) {
                long records = recordsRead == null ? 0 : recordsRead.getCount();
                if (records == 0) continue;
                double cpu = ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos() / 1e9;
                double now = System.nanoTime() / 1e9;
                progress.println(records + " " + cpu + " " + now);
                deadline = Math.min(deadline, now + seconds);
                if (now > deadline) System.exit(0);
            }
        }
        System.out.flush();
    }

    static boolean endsSoon(CompletableFuture<?> end) throws Exception {
        try {
            end.get(100, TimeUnit.MILLISECONDS);
            return true;
        } catch (TimeoutException stillRunning) {
            return false;
        }
    }

    static Configuration configuration() {
        Configuration settings = new Configuration();
        settings.setString("parallelism.default", "1");
        settings.setString("pipeline.object-reuse", "true");
        settings.setString("table.local-time-zone", "UTC");
        settings.setString("rest.bind-address", "127.0.0.1");
        settings.setString("jobmanager.bind-host", "127.0.0.1");
        settings.setString("taskmanager.bind-host", "127.0.0.1");
        settings.setString("metrics.reporter.progress.factory.class", Progress.class.getName());
        return settings;
    }

    /** Finds the source's own count of records. */
    public static final class Progress implements MetricReporter, MetricReporterFactory {
        public MetricReporter createMetricReporter(Properties unused) { return this; }
        public void open(MetricConfig unused) {}
        public void close() {}
        public void notifyOfRemovedMetric(Metric metric, String name, MetricGroup group) {}

        public void notifyOfAddedMetric(Metric metric, String name, MetricGroup group) {
            String operator = group.getAllVariables().getOrDefault("<operator_name>", "");
            if (name.equals("numRecordsIn") && operator.startsWith("Source")) recordsRead = (Counter) metric;
        }
    }
}
