#!/bin/sh
# A JVM with its compilers, its collector, a pool of threads, and the faults that it handles itself.
set -eu
cat >Main.java <<'JAVA'
import java.util.stream.IntStream;

public class Main {
    static int deeper(int depth) { return deeper(depth + 1) + 1; }

    public static void main(String[] words) throws Exception {
        System.out.println(IntStream.range(0, 2000000).parallel().mapToLong(n -> ("n" + n).hashCode()).sum());
        try { deeper(0); } catch (StackOverflowError error) { System.out.println("overflowed"); }
        System.out.println(new ProcessBuilder("false").start().waitFor());
    }
}
JAVA
java -Xmx64m -Xcheck:jni Main.java | tee result
