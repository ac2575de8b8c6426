import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerExtensionsValidatorCallback;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/** A broker's plugin that has the test judge each token, and tells it the extensions. */
public class AskingValidator implements AuthenticateCallbackHandler {
    private static final HttpClient HTTP = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();

    private record Token(String value, long lifetimeMs, String principalName, Set<String> scope, Long startTimeMs)
            implements OAuthBearerToken {}

    private static String post(String path, String body) throws java.io.IOException {
        var request = HttpRequest.newBuilder(URI.create(System.getProperty("judge") + path));
        try {
            var posted = request.POST(HttpRequest.BodyPublishers.ofString(body)).build();
            return HTTP.send(posted, HttpResponse.BodyHandlers.ofString()).body();
        } catch (InterruptedException error) {
            throw new java.io.IOException(error);
        }
    }

    @Override
    public void handle(Callback[] callbacks) throws java.io.IOException {
        for (Callback callback : callbacks) {
            if (callback instanceof OAuthBearerValidatorCallback asked) {
                long expiry = Long.parseLong(post("/token", asked.tokenValue()));
                if (expiry > System.currentTimeMillis()) {
                    asked.token(new Token(asked.tokenValue(), expiry, "monitor", Set.of(), null));
                } else {
                    asked.error("invalid_token", null, null);
                }
            } else if (callback instanceof OAuthBearerExtensionsValidatorCallback asked) {
                post("/extensions", new TreeMap<>(asked.inputExtensions().map()).toString());
            }
        }
    }

    @Override
    public void configure(Map<String, ?> configs, String mechanism, List<AppConfigurationEntry> entries) {}

    @Override
    public void close() {}
}
