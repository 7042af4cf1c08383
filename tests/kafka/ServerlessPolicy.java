import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses what a serverless Kafka refuses. A topic named "stiff" may not be compacted either. */
public class ServerlessPolicy implements CreateTopicPolicy {
    public void validate(RequestMetadata request) {
        Map<String, String> configs = request.configs();
        if (configs.containsKey("segment.ms")
                || configs.containsKey("max.compaction.lag.ms")
                || Long.parseLong(configs.getOrDefault("max.message.bytes", "0")) > 1 << 20) {
            throw new PolicyViolationException("not allowed here");
        }
        if (request.numPartitions() > 120 && "compact".equals(configs.get("cleanup.policy"))) {
            throw new PolicyViolationException("Quota exceeded for maximum number of partitions");
        }
        if (request.topic().contains("stiff") && "compact".equals(configs.get("cleanup.policy"))) {
            throw new PolicyViolationException("no cleanup.policy but delete");
        }
    }

    public void configure(Map<String, ?> configs) {}

    public void close() {}
}
