import java.util.concurrent.TimeUnit;

/** Usage: MILLISECONDS CHILD. Exits with 7 if the child timed out, and prints the seconds. */
public final class Timeout {
  private Timeout() {}

  public static void main(String[] args) throws Exception {
    long started = System.nanoTime();
    Process child = new ProcessBuilder(args[1]).start();
    boolean hasEnded = child.waitFor(Long.parseLong(args[0]), TimeUnit.MILLISECONDS);
    int status = child.destroyForcibly().waitFor();
    System.out.println(TimeUnit.NANOSECONDS.toSeconds(System.nanoTime() - started));
    System.exit(hasEnded ? status : 7);
  }
}
