// A JVM's scheduled tasks keep their order and their lengths. Rounds go on until the calendar has outrun nanoTime.
import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.*;

public class Scheduled {
    static void check(boolean holds, String what) {
        if (holds) return;
        System.err.println(what);
        System.exit(99);
    }

    static long millis() { return System.nanoTime() / 1000000; }

    // Returns whether a task beat a timeout of one and a half times its delay, in slow motion.
    static boolean round(ScheduledExecutorService timers) throws Exception {
        long began = millis(), byCalendar = System.currentTimeMillis();
        List<Integer> fired = new ArrayList<>();
        Future<?> last = null;
        for (int i = 0; i < 30; i++) {
            int number = i;
            long due = millis() + 50;
            last = timers.schedule(() -> {
                check(millis() >= due && fired.size() == number, "a task ran early or out of order");
                fired.add(number);
            }, 50, MILLISECONDS);
            Thread.sleep(2);
        }
        last.get();

        CountDownLatch ticks = new CountDownLatch(5);
        long set = millis();
        Future<?> ticker = timers.scheduleAtFixedRate(ticks::countDown, 10, 10, MILLISECONDS);
        ticks.await();
        ticker.cancel(false);
        check(millis() >= set + 50, "ticks came early");

        set = millis();
        try {
            timers.schedule(() -> {}, 100, MILLISECONDS).get(150, MILLISECONDS);
        } catch (TimeoutException late) {
            check(millis() >= set + 150, "a timeout came early");
            return false;
        }
        set = millis();
        Thread.sleep(20);
        check(millis() >= set + 20, "a sleep ended early");
        return System.currentTimeMillis() - byCalendar > (millis() - began) * 3 / 2;
    }

    public static void main(String[] words) throws Exception {
        ScheduledExecutorService timers = Executors.newSingleThreadScheduledExecutor();
        for (int slowed = 0; slowed < 2;) slowed += round(timers) ? 1 : 0;
        timers.shutdown();
        System.out.println("in order");
    }
}
