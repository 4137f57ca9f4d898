import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.Executors;

/** Listens at once, turns ready a little later, and takes a while to shut down. */
public final class Greeter {
    private static volatile boolean ready;

    public static void main(String[] arguments) throws IOException {
        var server = HttpServer.create(new InetSocketAddress(setting("PORT")), 0);
        server.setExecutor(Executors.newCachedThreadPool());
        server.createContext("/ready", exchange -> answer(exchange, ready ? 200 : 503, "\n"));
        server.createContext("/", exchange -> {
            var name = new String(exchange.getRequestBody().readAllBytes(), StandardCharsets.UTF_8);
            answer(exchange, ready ? 200 : 500, "Hello, " + name);
        });
        server.start();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            sleep(setting("SHUTDOWN_MS"));
            server.stop(0);
            System.out.println("shut down in order");
        }));
        sleep(setting("WARM_UP_MS"));
        ready = true;
    }

    private static void answer(HttpExchange exchange, int status, String text) throws IOException {
        var body = text.getBytes(StandardCharsets.UTF_8);
        exchange.sendResponseHeaders(status, body.length);
        try (var out = exchange.getResponseBody()) {
            out.write(body);
        }
    }

    private static int setting(String name) {
        return Integer.parseInt(System.getenv().getOrDefault(name, "0"));
    }

    private static void sleep(int millis) {
        try {
            Thread.sleep(millis);
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
        }
    }
}
