// The 15 linear-algebra and data-mining kernels of PolyBench. Their loops are in the suite's order, since this file is
// also what a C compiler is timed on.
#include <math.h>

// C = alpha A B + beta C
void gemm(int ni, int nj, int nk, double alpha, double beta, double C[ni][nj], double A[ni][nk], double B[nk][nj]) {
    for (int i = 0; i < ni; i++) {
        for (int j = 0; j < nj; j++) C[i][j] *= beta;
        for (int k = 0; k < nk; k++)
            for (int j = 0; j < nj; j++) C[i][j] += alpha * A[i][k] * B[k][j];
    }
}

// D = alpha A B C + beta D
void mm2(int ni, int nj, int nk, int nl, double alpha, double beta, double tmp[ni][nj], double A[ni][nk],
         double B[nk][nj], double C[nj][nl], double D[ni][nl]) {
    for (int i = 0; i < ni; i++)
        for (int j = 0; j < nj; j++) {
            tmp[i][j] = 0;
            for (int k = 0; k < nk; k++) tmp[i][j] += alpha * A[i][k] * B[k][j];
        }
    for (int i = 0; i < ni; i++)
        for (int l = 0; l < nl; l++) {
            D[i][l] *= beta;
            for (int j = 0; j < nj; j++) D[i][l] += tmp[i][j] * C[j][l];
        }
}

// G = (A B) (C D)
void mm3(int ni, int nj, int nk, int nl, int nm, double E[ni][nj], double A[ni][nk], double B[nk][nj],
         double F[nj][nl], double C[nj][nm], double D[nm][nl], double G[ni][nl]) {
    for (int i = 0; i < ni; i++)
        for (int j = 0; j < nj; j++) {
            E[i][j] = 0;
            for (int k = 0; k < nk; k++) E[i][j] += A[i][k] * B[k][j];
        }
    for (int j = 0; j < nj; j++)
        for (int l = 0; l < nl; l++) {
            F[j][l] = 0;
            for (int m = 0; m < nm; m++) F[j][l] += C[j][m] * D[m][l];
        }
    for (int i = 0; i < ni; i++)
        for (int l = 0; l < nl; l++) {
            G[i][l] = 0;
            for (int j = 0; j < nj; j++) G[i][l] += E[i][j] * F[j][l];
        }
}

// Each row of A is multiplied by C4, in place.
void doitgen(int nr, int nq, int np, double A[nr][nq][np], double C4[np][np], double sum[np]) {
    for (int r = 0; r < nr; r++)
        for (int q = 0; q < nq; q++) {
            for (int p = 0; p < np; p++) {
                sum[p] = 0;
                for (int s = 0; s < np; s++) sum[p] += A[r][q][s] * C4[s][p];
            }
            for (int p = 0; p < np; p++) A[r][q][p] = sum[p];
        }
}

// y = A' (A x)
void atax(int m, int n, double A[m][n], double x[n], double y[n], double tmp[m]) {
    for (int j = 0; j < n; j++) y[j] = 0;
    for (int i = 0; i < m; i++) {
        tmp[i] = 0;
        for (int j = 0; j < n; j++) tmp[i] += A[i][j] * x[j];
        for (int j = 0; j < n; j++) y[j] += A[i][j] * tmp[i];
    }
}

// s = A' r and q = A p
void bicg(int m, int n, double A[n][m], double s[m], double q[n], double p[m], double r[n]) {
    for (int j = 0; j < m; j++) s[j] = 0;
    for (int i = 0; i < n; i++) {
        q[i] = 0;
        for (int j = 0; j < m; j++) {
            s[j] += r[i] * A[i][j];
            q[i] += A[i][j] * p[j];
        }
    }
}

// x1 += A y_1 and x2 += A' y_2
void mvt(int n, double x1[n], double x2[n], double y_1[n], double y_2[n], double A[n][n]) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) x1[i] += A[i][j] * y_1[j];
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) x2[i] += A[j][i] * y_2[j];
}

// y = alpha A x + beta B x
void gesummv(int n, double alpha, double beta, double A[n][n], double B[n][n], double tmp[n], double x[n],
             double y[n]) {
    for (int i = 0; i < n; i++) {
        tmp[i] = y[i] = 0;
        for (int j = 0; j < n; j++) {
            tmp[i] += A[i][j] * x[j];
            y[i] += B[i][j] * x[j];
        }
        y[i] = alpha * tmp[i] + beta * y[i];
    }
}

// A += u1 v1' + u2 v2', then x += beta A' y + z, then w += alpha A x
void gemver(int n, double alpha, double beta, double A[n][n], double u1[n], double v1[n], double u2[n], double v2[n],
            double w[n], double x[n], double y[n], double z[n]) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) A[i][j] = A[i][j] + u1[i] * v1[j] + u2[i] * v2[j];
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) x[i] += beta * A[j][i] * y[j];
    for (int i = 0; i < n; i++) x[i] += z[i];
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) w[i] += alpha * A[i][j] * x[j];
}

// The lower triangle of C = alpha A A' + beta C
void syrk(int n, int m, double alpha, double beta, double C[n][n], double A[n][m]) {
    for (int i = 0; i < n; i++) {
        for (int j = 0; j <= i; j++) C[i][j] *= beta;
        for (int k = 0; k < m; k++)
            for (int j = 0; j <= i; j++) C[i][j] += alpha * A[i][k] * A[j][k];
    }
}

// The lower triangle of C = alpha (B A' + A B') + beta C
void syr2k(int n, int m, double alpha, double beta, double C[n][n], double A[n][m], double B[n][m]) {
    for (int i = 0; i < n; i++) {
        for (int j = 0; j <= i; j++) C[i][j] *= beta;
        for (int k = 0; k < m; k++)
            for (int j = 0; j <= i; j++) C[i][j] += A[j][k] * alpha * B[i][k] + B[j][k] * alpha * A[i][k];
    }
}

// C = alpha S B + beta C, where A holds the lower triangle of the symmetric S
void symm(int m, int n, double alpha, double beta, double C[m][n], double A[m][m], double B[m][n]) {
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) {
            double below = 0;
            for (int k = 0; k < i; k++) {
                C[k][j] += alpha * B[i][j] * A[i][k];
                below += B[k][j] * A[i][k];
            }
            C[i][j] = beta * C[i][j] + alpha * B[i][j] * A[i][i] + alpha * below;
        }
}

// B = alpha L' B, where L has ones on its diagonal and A's elements below it
void trmm(int m, int n, double alpha, double A[m][m], double B[m][n]) {
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) {
            for (int k = i + 1; k < m; k++) B[i][j] += A[k][i] * B[k][j];
            B[i][j] *= alpha;
        }
}

// Of the columns of `data`, which it centres
void covariance(int m, int n, double float_n, double data[n][m], double cov[m][m], double mean[m]) {
    for (int j = 0; j < m; j++) {
        mean[j] = 0;
        for (int i = 0; i < n; i++) mean[j] += data[i][j];
        mean[j] /= float_n;
    }
    for (int i = 0; i < n; i++)
        for (int j = 0; j < m; j++) data[i][j] -= mean[j];
    for (int i = 0; i < m; i++)
        for (int j = i; j < m; j++) {
            cov[i][j] = 0;
            for (int k = 0; k < n; k++) cov[i][j] += data[k][i] * data[k][j];
            cov[i][j] /= float_n - 1;
            cov[j][i] = cov[i][j];
        }
}

// Of the columns of `data`, which it centres and scales. A column that hardly varies counts as having a deviation of 1.
void correlation(int m, int n, double float_n, double data[n][m], double corr[m][m], double mean[m],
                 double stddev[m]) {
    for (int j = 0; j < m; j++) {
        mean[j] = 0;
        for (int i = 0; i < n; i++) mean[j] += data[i][j];
        mean[j] /= float_n;
    }
    for (int j = 0; j < m; j++) {
        stddev[j] = 0;
        for (int i = 0; i < n; i++) stddev[j] += (data[i][j] - mean[j]) * (data[i][j] - mean[j]);
        stddev[j] = sqrt(stddev[j] / float_n);
        stddev[j] = stddev[j] <= 0.1 ? 1 : stddev[j];
    }
    for (int i = 0; i < n; i++)
        for (int j = 0; j < m; j++) {
            data[i][j] -= mean[j];
            data[i][j] /= sqrt(float_n) * stddev[j];
        }
    for (int i = 0; i < m - 1; i++) {
        corr[i][i] = 1;
        for (int j = i + 1; j < m; j++) {
            corr[i][j] = 0;
            for (int k = 0; k < n; k++) corr[i][j] += data[k][i] * data[k][j];
            corr[j][i] = corr[i][j];
        }
    }
    corr[m - 1][m - 1] = 1;
}
