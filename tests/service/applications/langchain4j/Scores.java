import dev.langchain4j.data.segment.TextSegment;
import dev.langchain4j.model.cohere.CohereScoringModel;
import java.util.Arrays;

/** Takes the service's URL, a question and texts. Prints each text's score, in the order given. */
public class Scores {
    public static void main(String[] arguments) {
        var model = CohereScoringModel.builder()
            .baseUrl(arguments[0] + "/v1/").apiKey("KEY").modelName("default").build();
        var texts = Arrays.stream(arguments).skip(2).map(TextSegment::from).toList();
        System.out.println(model.scoreAll(texts, arguments[1]).content());
        System.exit(0);
    }
}
