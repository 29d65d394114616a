import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.StreamReadFeature;
import com.fasterxml.jackson.core.type.TypeReference;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/**
 * A peer: Kafka Streams, keeping a histogram of each column for each five minutes, and nothing else.
 *
 * <p>It spends as little as Streams allows: the Processor API, no repartitioning, a streaming parser, counts on the heap
 * that reach an in-memory store once a second, and at-least-once delivery.
 *
 * <p>Arguments: EDGES STATE_FOLDER BROKERS TOPIC GROUP EVENTS.
 */
public final class Histograms implements Processor<byte[], byte[], Void, Void> {
    private static final long PANE = 300_000;
    private static final List<String> CATEGORICAL = List.of("c0", "c1", "c2", "c3", "prediction");
    private static final JsonFactory JSON =
            JsonFactory.builder().enable(StreamReadFeature.USE_FAST_DOUBLE_PARSER).build();
    private static final ObjectMapper MAPPER = new ObjectMapper();
    private static final AtomicLong STORED = new AtomicLong();
    private static final Semaphore PROGRESS = new Semaphore(0);

    /** A column's place in a pane, and its bins: by edges, or by category in the order of first sight. */
    private record Column(int index, double[] edges, Map<String, Integer> codes) {}

    private final Map<String, Column> columns = new HashMap<>();
    private final Map<Long, long[][]> panes = new HashMap<>();
    private final int[] bins;
    private KeyValueStore<Long, byte[]> store;
    private long stored;

    private Histograms(Map<String, double[]> edges) {
        edges.forEach((name, own) -> columns.put(name.intern(), new Column(columns.size(), own, null)));
        CATEGORICAL.forEach(name -> columns.put(name, new Column(columns.size(), null, new HashMap<>())));
        bins = new int[columns.size()];
    }

    @Override
    public void init(ProcessorContext<Void, Void> context) {
        store = context.getStateStore("panes");
        context.schedule(Duration.ofSeconds(1), PunctuationType.WALL_CLOCK_TIME, now -> save());
    }

    @Override
    public void process(Record<byte[], byte[]> record) {
        long time = record.timestamp();
        // Bin 0 is for a missing value.
        Arrays.fill(bins, 0);
        try (JsonParser parser = JSON.createParser(record.value())) {
            for (JsonToken token; (token = parser.nextToken()) != null; ) {
                if (token != JsonToken.FIELD_NAME) {
                    continue;
                }
                String name = parser.currentName();
                Column column = columns.get(name);
                parser.nextToken();
                if (column != null) {
                    bins[column.index] = bin(column, parser);
                } else if (name.equals("timestamp")) {
                    time = parser.getLongValue();
                }
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        long[][] pane = panes.computeIfAbsent(time / PANE, start -> new long[bins.length][64]);
        for (int column = 0; column < bins.length; column++) {
            pane[column][bins[column]]++;
        }
    }

    private static int bin(Column column, JsonParser parser) throws IOException {
        if (column.edges == null) {
            return column.codes.computeIfAbsent(parser.getText(), name -> Math.min(column.codes.size() + 1, 63));
        }
        // Among so few edges, counting beats a binary search, whose branches cannot be predicted.
        double value = parser.getDoubleValue();
        int bin = 1;
        for (double edge : column.edges) {
            bin += value >= edge ? 1 : 0;
        }
        return bin;
    }

    private void save() {
        long events = 0;
        for (var pane : panes.entrySet()) {
            try {
                store.put(pane.getKey(), MAPPER.writeValueAsBytes(pane.getValue()));
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
            events += Arrays.stream(pane.getValue()[0]).skip(1).sum();
        }
        STORED.addAndGet(events - stored);
        stored = events;
        PROGRESS.release();
    }

    public static void main(String[] arguments) throws Exception {
        Map<String, double[]> edges = MAPPER.readValue(new File(arguments[0]), new TypeReference<>() {});
        var store = Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore("panes"), Serdes.Long(), Serdes.ByteArray());
        var bytes = Serdes.ByteArray().deserializer();
        Topology topology = new Topology()
                .addSource("events", bytes, bytes, arguments[3])
                .addProcessor("histograms", () -> new Histograms(edges), "events")
                .addStateStore(store, "histograms");

        Properties settings = new Properties();
        settings.put("state.dir", arguments[1] + "/streams");
        settings.put("bootstrap.servers", arguments[2]);
        settings.put("application.id", arguments[4]);
        settings.put("enable.metrics.push", "false");
        settings.put("max.task.idle.ms", "-1");
        settings.put("buffered.records.per.partition", "20000");
        settings.put("consumer.max.poll.records", "10000");
        settings.put("consumer.receive.buffer.bytes", "-1");
        settings.put("consumer.check.crcs", "false");
        try (KafkaStreams streams = new KafkaStreams(topology, settings)) {
            streams.setUncaughtExceptionHandler(error -> {
                error.printStackTrace();
                Runtime.getRuntime().halt(1);
                return null;
            });
            streams.start();
            while (STORED.get() < Long.parseLong(arguments[5])) {
                PROGRESS.acquire();
            }
        }
        System.out.println(STORED.get() + " events");
    }
}
