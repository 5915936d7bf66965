import com.alibaba.fastjson2.JSON;
import com.alibaba.fastjson2.JSONWriter;
import com.alibaba.otter.canal.common.AbstractCanalLifeCycle;
import com.alibaba.otter.canal.connector.core.producer.MQMessageUtils;
import com.alibaba.otter.canal.filter.aviater.AviaterRegexFilter;
import com.alibaba.otter.canal.parse.inbound.mysql.MysqlEventParser;
import com.alibaba.otter.canal.parse.index.MemoryLogPositionManager;
import com.alibaba.otter.canal.parse.support.AuthenticationInfo;
import com.alibaba.otter.canal.protocol.CanalEntry.Entry;
import com.alibaba.otter.canal.protocol.Message;
import com.alibaba.otter.canal.sink.CanalEventSink;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadPoolExecutor;

/** Prints `null`, a tab and each flat message, made by Canal's own converter. Arguments: the port and a server id. */
public class CanalCapture extends AbstractCanalLifeCycle implements CanalEventSink<List<Entry>> {
  private final ThreadPoolExecutor threads = (ThreadPoolExecutor) Executors.newFixedThreadPool(1);

  public static void main(String[] arguments) throws InterruptedException {
    InetSocketAddress address = new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0]));
    MysqlEventParser parser = new MysqlEventParser();
    parser.setDestination("capture");
    parser.setSlaveId(Long.parseLong(arguments[1]));
    parser.setMasterInfo(new AuthenticationInfo(address, "capture", "capture"));
    parser.setEventFilter(new AviaterRegexFilter("shop\\..*"));
    MemoryLogPositionManager positions = new MemoryLogPositionManager();
    positions.start();
    parser.setLogPositionManager(positions);
    parser.setParallel(false);
    parser.setEventSink(new CanalCapture());
    parser.start();
    Thread.currentThread().join();
  }

  @Override
  public boolean sink(List<Entry> entries, InetSocketAddress address, String destination) {
    Message message = new Message(1, false, entries);
    for (Object flat : MQMessageUtils.messageConverter(MQMessageUtils.buildMessageData(message, threads), 1)) {
      System.out.println("null\t" + JSON.toJSONString(flat, JSONWriter.Feature.WriteNulls));
    }
    return true;
  }

  @Override
  public void interrupt() {}
}
