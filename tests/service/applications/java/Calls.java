import co.elastic.clients.elasticsearch.ElasticsearchClient;
import co.elastic.clients.elasticsearch._types.ElasticsearchException;
import co.elastic.clients.elasticsearch._types.SortOrder;
import co.elastic.clients.elasticsearch._types.query_dsl.Query;
import co.elastic.clients.elasticsearch.core.SearchRequest;
import co.elastic.clients.elasticsearch.core.search.HighlightField;
import co.elastic.clients.json.JsonpUtils;
import co.elastic.clients.util.NamedValue;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.util.ArrayList;
import java.util.List;

/** An application's calls: `java Calls.java INDEX URL...` prints a line of results for each URL. */
public class Calls {
    static final Query KETTLE = Query.of(q -> q.match(m -> m.field("name").query("kettle")));

    static List<Object> calls(ElasticsearchClient client, String index) throws Exception {
        List<Object> results = new ArrayList<>();
        results.add(client.ping().value());
        results.add(client.indices().exists(e -> e.index(index)).value());
        results.add(client.indices().exists(e -> e.index("absent")).value());
        results.add(client.indices().getMapping(m -> m.index(index)));
        results.add(client.count(c -> c.index(index).query(KETTLE)));
        results.add(client.get(g -> g.index(index).id("3"), ObjectNode.class));
        results.add(client.mget(m -> m.index(index).ids("1", "absent"), ObjectNode.class));
        results.add(client.search(search(index)
            .aggregations("colours", a -> a.terms(t -> t.field("colour")))
            .aggregations("best", a -> a.topHits(t -> t.size(1).source(s -> s.fetch(false))))
            .highlight(h -> h.fields(NamedValue.of("name", HighlightField.of(f -> f))))
            .source(s -> s.fetch(false))
            .build(), ObjectNode.class));
        results.add(client.search(search(index)
            .sort(s -> s.score(o -> o.order(SortOrder.Desc)))
            .sort(s -> s.field(f -> f.field("price")))
            .build(), ObjectNode.class));
        results.add(client.msearch(m -> m.index(index)
            .searches(s -> s.header(h -> h).body(b -> b.query(KETTLE).size(12)))
            .searches(s -> s.header(h -> h).body(b -> b.size(1))), ObjectNode.class));
        // The client passes over a key that it does not know.
        results.add(client.withTransportOptions(o -> o.addHeader("X-Rerank-Explain", "true"))
            .search(search(index).build(), ObjectNode.class));
        try {
            client.search(search("absent").build(), ObjectNode.class);
        } catch (ElasticsearchException error) {
            results.add(error.response());
        }
        return results;
    }

    static SearchRequest.Builder search(String index) {
        return new SearchRequest.Builder().index(index).query(KETTLE).size(12);
    }

    public static void main(String[] arguments) throws Exception {
        for (String url : List.of(arguments).subList(1, arguments.length)) {
            try (ElasticsearchClient client = ElasticsearchClient.of(b -> b.host(url))) {
                List<String> results = new ArrayList<>();
                for (Object result : calls(client, arguments[0])) {
                    results.add(JsonpUtils.toJsonString(result, client._jsonpMapper()));
                }
                System.out.println(results);
            }
        }
    }
}
