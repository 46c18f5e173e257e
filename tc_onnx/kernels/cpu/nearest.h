/* Which of the points at which a kernel was tuned is nearest to the sizes at hand, by ratio. */
static int tc_nearest(const int64_t *sizes, int rank, const int64_t *points, int count) {
    int nearest = 0;
    double least = __builtin_inf();
    for (int point = 0; point < count; point++) {
        double distance = 1;
        for (int n = 0; n < rank; n++) {
            double a = sizes[n] + 1.0, b = points[point * rank + n] + 1.0;
            distance *= a > b ? a / b : b / a;
        }
        if (distance < least) least = distance, nearest = point;
    }
    return nearest;
}
