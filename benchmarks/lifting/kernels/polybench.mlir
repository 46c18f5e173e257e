// The 15 PolyBench kernels, in the form that Polygeist gives C whose sizes are fixed. The i32 sizes are left unused.
#map = affine_map<(d0) -> (d0 + 1)>
#map1 = affine_map<(d0) -> (d0)>
module attributes {llvm.target_triple = "x86_64-unknown-linux-gnu"} {
  func.func @gemm(%arg0: i32, %arg1: i32, %arg2: i32, %arg3: f64, %arg4: f64, %arg5: memref<1000x1100xf64>, %arg6: memref<1000x1200xf64>, %arg7: memref<1200x1100xf64>) attributes {llvm.linkage = #llvm.linkage<external>} {
    affine.for %arg8 = 0 to 1000 {
      affine.for %arg9 = 0 to 1100 {
        %0 = affine.load %arg5[%arg8, %arg9] : memref<1000x1100xf64>
        %1 = arith.mulf %0, %arg4 : f64
        affine.store %1, %arg5[%arg8, %arg9] : memref<1000x1100xf64>
      }
      affine.for %arg9 = 0 to 1200 {
        affine.for %arg10 = 0 to 1100 {
          %0 = affine.load %arg6[%arg8, %arg9] : memref<1000x1200xf64>
          %1 = arith.mulf %arg3, %0 : f64
          %2 = affine.load %arg7[%arg9, %arg10] : memref<1200x1100xf64>
          %3 = arith.mulf %1, %2 : f64
          %4 = affine.load %arg5[%arg8, %arg10] : memref<1000x1100xf64>
          %5 = arith.addf %4, %3 : f64
          affine.store %5, %arg5[%arg8, %arg10] : memref<1000x1100xf64>
        }
      }
    }
    return
  }

  func.func @mm2(%arg0: i32, %arg1: i32, %arg2: i32, %arg3: i32, %arg4: f64, %arg5: f64, %arg6: memref<800x900xf64>, %arg7: memref<800x1100xf64>, %arg8: memref<1100x900xf64>, %arg9: memref<900x1200xf64>, %arg10: memref<800x1200xf64>) attributes {llvm.linkage = #llvm.linkage<external>} {
    %cst = arith.constant 0.000000e+00 : f64
    affine.for %arg11 = 0 to 800 {
      affine.for %arg12 = 0 to 900 {
        affine.store %cst, %arg6[%arg11, %arg12] : memref<800x900xf64>
        affine.for %arg13 = 0 to 1100 {
          %0 = affine.load %arg7[%arg11, %arg13] : memref<800x1100xf64>
          %1 = arith.mulf %arg4, %0 : f64
          %2 = affine.load %arg8[%arg13, %arg12] : memref<1100x900xf64>
          %3 = arith.mulf %1, %2 : f64
          %4 = affine.load %arg6[%arg11, %arg12] : memref<800x900xf64>
          %5 = arith.addf %4, %3 : f64
          affine.store %5, %arg6[%arg11, %arg12] : memref<800x900xf64>
        }
      }
    }
    affine.for %arg11 = 0 to 800 {
      affine.for %arg12 = 0 to 1200 {
        %0 = affine.load %arg10[%arg11, %arg12] : memref<800x1200xf64>
        %1 = arith.mulf %0, %arg5 : f64
        affine.store %1, %arg10[%arg11, %arg12] : memref<800x1200xf64>
        affine.for %arg13 = 0 to 900 {
          %2 = affine.load %arg6[%arg11, %arg13] : memref<800x900xf64>
          %3 = affine.load %arg9[%arg13, %arg12] : memref<900x1200xf64>
          %4 = arith.mulf %2, %3 : f64
          %5 = affine.load %arg10[%arg11, %arg12] : memref<800x1200xf64>
          %6 = arith.addf %5, %4 : f64
          affine.store %6, %arg10[%arg11, %arg12] : memref<800x1200xf64>
        }
      }
    }
    return
  }

  func.func @mm3(%arg0: i32, %arg1: i32, %arg2: i32, %arg3: i32, %arg4: i32, %arg5: memref<800x900xf64>, %arg6: memref<800x1000xf64>, %arg7: memref<1000x900xf64>, %arg8: memref<900x1100xf64>, %arg9: memref<900x1200xf64>, %arg10: memref<1200x1100xf64>, %arg11: memref<800x1100xf64>) attributes {llvm.linkage = #llvm.linkage<external>} {
    %cst = arith.constant 0.000000e+00 : f64
    affine.for %arg12 = 0 to 800 {
      affine.for %arg13 = 0 to 900 {
        affine.store %cst, %arg5[%arg12, %arg13] : memref<800x900xf64>
        affine.for %arg14 = 0 to 1000 {
          %0 = affine.load %arg6[%arg12, %arg14] : memref<800x1000xf64>
          %1 = affine.load %arg7[%arg14, %arg13] : memref<1000x900xf64>
          %2 = arith.mulf %0, %1 : f64
          %3 = affine.load %arg5[%arg12, %arg13] : memref<800x900xf64>
          %4 = arith.addf %3, %2 : f64
          affine.store %4, %arg5[%arg12, %arg13] : memref<800x900xf64>
        }
      }
    }
    affine.for %arg12 = 0 to 900 {
      affine.for %arg13 = 0 to 1100 {
        affine.store %cst, %arg8[%arg12, %arg13] : memref<900x1100xf64>
        affine.for %arg14 = 0 to 1200 {
          %0 = affine.load %arg9[%arg12, %arg14] : memref<900x1200xf64>
          %1 = affine.load %arg10[%arg14, %arg13] : memref<1200x1100xf64>
          %2 = arith.mulf %0, %1 : f64
          %3 = affine.load %arg8[%arg12, %arg13] : memref<900x1100xf64>
          %4 = arith.addf %3, %2 : f64
          affine.store %4, %arg8[%arg12, %arg13] : memref<900x1100xf64>
        }
      }
    }
    affine.for %arg12 = 0 to 800 {
      affine.for %arg13 = 0 to 1100 {
        affine.store %cst, %arg11[%arg12, %arg13] : memref<800x1100xf64>
        affine.for %arg14 = 0 to 900 {
          %0 = affine.load %arg5[%arg12, %arg14] : memref<800x900xf64>
          %1 = affine.load %arg8[%arg14, %arg13] : memref<900x1100xf64>
          %2 = arith.mulf %0, %1 : f64
          %3 = affine.load %arg11[%arg12, %arg13] : memref<800x1100xf64>
          %4 = arith.addf %3, %2 : f64
          affine.store %4, %arg11[%arg12, %arg13] : memref<800x1100xf64>
        }
      }
    }
    return
  }

  func.func @doitgen(%arg0: i32, %arg1: i32, %arg2: i32, %arg3: memref<150x140x160xf64>, %arg4: memref<160x160xf64>, %arg5: memref<160xf64>) attributes {llvm.linkage = #llvm.linkage<external>} {
    %cst = arith.constant 0.000000e+00 : f64
    affine.for %arg6 = 0 to 150 {
      affine.for %arg7 = 0 to 140 {
        affine.for %arg8 = 0 to 160 {
          affine.store %cst, %arg5[%arg8] : memref<160xf64>
          affine.for %arg9 = 0 to 160 {
            %0 = affine.load %arg3[%arg6, %arg7, %arg9] : memref<150x140x160xf64>
            %1 = affine.load %arg4[%arg9, %arg8] : memref<160x160xf64>
            %2 = arith.mulf %0, %1 : f64
            %3 = affine.load %arg5[%arg8] : memref<160xf64>
            %4 = arith.addf %3, %2 : f64
            affine.store %4, %arg5[%arg8] : memref<160xf64>
          }
        }
        affine.for %arg8 = 0 to 160 {
          %0 = affine.load %arg5[%arg8] : memref<160xf64>
          affine.store %0, %arg3[%arg6, %arg7, %arg8] : memref<150x140x160xf64>
        }
      }
    }
    return
  }

  func.func @atax(%arg0: i32, %arg1: i32, %arg2: memref<1900x2100xf64>, %arg3: memref<2100xf64>, %arg4: memref<2100xf64>, %arg5: memref<1900xf64>) attributes {llvm.linkage = #llvm.linkage<external>} {
    %cst = arith.constant 0.000000e+00 : f64
    affine.for %arg6 = 0 to 2100 {
      affine.store %cst, %arg4[%arg6] : memref<2100xf64>
    }
    affine.for %arg6 = 0 to 1900 {
      affine.store %cst, %arg5[%arg6] : memref<1900xf64>
      affine.for %arg7 = 0 to 2100 {
        %0 = affine.load %arg5[%arg6] : memref<1900xf64>
        %1 = affine.load %arg2[%arg6, %arg7] : memref<1900x2100xf64>
        %2 = affine.load %arg3[%arg7] : memref<2100xf64>
        %3 = arith.mulf %1, %2 : f64
        %4 = arith.addf %0, %3 : f64
        affine.store %4, %arg5[%arg6] : memref<1900xf64>
      }
      affine.for %arg7 = 0 to 2100 {
        %0 = affine.load %arg4[%arg7] : memref<2100xf64>
        %1 = affine.load %arg2[%arg6, %arg7] : memref<1900x2100xf64>
        %2 = affine.load %arg5[%arg6] : memref<1900xf64>
        %3 = arith.mulf %1, %2 : f64
        %4 = arith.addf %0, %3 : f64
        affine.store %4, %arg4[%arg7] : memref<2100xf64>
      }
    }
    return
  }

  func.func @bicg(%arg0: i32, %arg1: i32, %arg2: memref<2100x1900xf64>, %arg3: memref<1900xf64>, %arg4: memref<2100xf64>, %arg5: memref<1900xf64>, %arg6: memref<2100xf64>) attributes {llvm.linkage = #llvm.linkage<external>} {
    %cst = arith.constant 0.000000e+00 : f64
    affine.for %arg7 = 0 to 1900 {
      affine.store %cst, %arg3[%arg7] : memref<1900xf64>
    }
    affine.for %arg7 = 0 to 2100 {
      affine.store %cst, %arg4[%arg7] : memref<2100xf64>
      affine.for %arg8 = 0 to 1900 {
        %0 = affine.load %arg3[%arg8] : memref<1900xf64>
        %1 = affine.load %arg6[%arg7] : memref<2100xf64>
        %2 = affine.load %arg2[%arg7, %arg8] : memref<2100x1900xf64>
        %3 = arith.mulf %1, %2 : f64
        %4 = arith.addf %0, %3 : f64
        affine.store %4, %arg3[%arg8] : memref<1900xf64>
        %5 = affine.load %arg4[%arg7] : memref<2100xf64>
        %6 = affine.load %arg2[%arg7, %arg8] : memref<2100x1900xf64>
        %7 = affine.load %arg5[%arg8] : memref<1900xf64>
        %8 = arith.mulf %6, %7 : f64
        %9 = arith.addf %5, %8 : f64
        affine.store %9, %arg4[%arg7] : memref<2100xf64>
      }
    }
    return
  }

  func.func @mvt(%arg0: i32, %arg1: memref<2000xf64>, %arg2: memref<2000xf64>, %arg3: memref<2000xf64>, %arg4: memref<2000xf64>, %arg5: memref<2000x2000xf64>) attributes {llvm.linkage = #llvm.linkage<external>} {
    affine.for %arg6 = 0 to 2000 {
      affine.for %arg7 = 0 to 2000 {
        %0 = affine.load %arg1[%arg6] : memref<2000xf64>
        %1 = affine.load %arg5[%arg6, %arg7] : memref<2000x2000xf64>
        %2 = affine.load %arg3[%arg7] : memref<2000xf64>
        %3 = arith.mulf %1, %2 : f64
        %4 = arith.addf %0, %3 : f64
        affine.store %4, %arg1[%arg6] : memref<2000xf64>
      }
    }
    affine.for %arg6 = 0 to 2000 {
      affine.for %arg7 = 0 to 2000 {
        %0 = affine.load %arg2[%arg6] : memref<2000xf64>
        %1 = affine.load %arg5[%arg7, %arg6] : memref<2000x2000xf64>
        %2 = affine.load %arg4[%arg7] : memref<2000xf64>
        %3 = arith.mulf %1, %2 : f64
        %4 = arith.addf %0, %3 : f64
        affine.store %4, %arg2[%arg6] : memref<2000xf64>
      }
    }
    return
  }

  func.func @gesummv(%arg0: i32, %arg1: f64, %arg2: f64, %arg3: memref<1300x1300xf64>, %arg4: memref<1300x1300xf64>, %arg5: memref<1300xf64>, %arg6: memref<1300xf64>, %arg7: memref<1300xf64>) attributes {llvm.linkage = #llvm.linkage<external>} {
    %cst = arith.constant 0.000000e+00 : f64
    affine.for %arg8 = 0 to 1300 {
      affine.store %cst, %arg5[%arg8] : memref<1300xf64>
      affine.store %cst, %arg7[%arg8] : memref<1300xf64>
      affine.for %arg9 = 0 to 1300 {
        %5 = affine.load %arg3[%arg8, %arg9] : memref<1300x1300xf64>
        %6 = affine.load %arg6[%arg9] : memref<1300xf64>
        %7 = arith.mulf %5, %6 : f64
        %8 = affine.load %arg5[%arg8] : memref<1300xf64>
        %9 = arith.addf %7, %8 : f64
        affine.store %9, %arg5[%arg8] : memref<1300xf64>
        %10 = affine.load %arg4[%arg8, %arg9] : memref<1300x1300xf64>
        %11 = affine.load %arg6[%arg9] : memref<1300xf64>
        %12 = arith.mulf %10, %11 : f64
        %13 = affine.load %arg7[%arg8] : memref<1300xf64>
        %14 = arith.addf %12, %13 : f64
        affine.store %14, %arg7[%arg8] : memref<1300xf64>
      }
      %0 = affine.load %arg5[%arg8] : memref<1300xf64>
      %1 = arith.mulf %arg1, %0 : f64
      %2 = affine.load %arg7[%arg8] : memref<1300xf64>
      %3 = arith.mulf %arg2, %2 : f64
      %4 = arith.addf %1, %3 : f64
      affine.store %4, %arg7[%arg8] : memref<1300xf64>
    }
    return
  }

  func.func @gemver(%arg0: i32, %arg1: f64, %arg2: f64, %arg3: memref<2000x2000xf64>, %arg4: memref<2000xf64>, %arg5: memref<2000xf64>, %arg6: memref<2000xf64>, %arg7: memref<2000xf64>, %arg8: memref<2000xf64>, %arg9: memref<2000xf64>, %arg10: memref<2000xf64>, %arg11: memref<2000xf64>) attributes {llvm.linkage = #llvm.linkage<external>} {
    affine.for %arg12 = 0 to 2000 {
      affine.for %arg13 = 0 to 2000 {
        %0 = affine.load %arg3[%arg12, %arg13] : memref<2000x2000xf64>
        %1 = affine.load %arg4[%arg12] : memref<2000xf64>
        %2 = affine.load %arg5[%arg13] : memref<2000xf64>
        %3 = arith.mulf %1, %2 : f64
        %4 = arith.addf %0, %3 : f64
        %5 = affine.load %arg6[%arg12] : memref<2000xf64>
        %6 = affine.load %arg7[%arg13] : memref<2000xf64>
        %7 = arith.mulf %5, %6 : f64
        %8 = arith.addf %4, %7 : f64
        affine.store %8, %arg3[%arg12, %arg13] : memref<2000x2000xf64>
      }
    }
    affine.for %arg12 = 0 to 2000 {
      affine.for %arg13 = 0 to 2000 {
        %0 = affine.load %arg9[%arg12] : memref<2000xf64>
        %1 = affine.load %arg3[%arg13, %arg12] : memref<2000x2000xf64>
        %2 = arith.mulf %arg2, %1 : f64
        %3 = affine.load %arg10[%arg13] : memref<2000xf64>
        %4 = arith.mulf %2, %3 : f64
        %5 = arith.addf %0, %4 : f64
        affine.store %5, %arg9[%arg12] : memref<2000xf64>
      }
    }
    affine.for %arg12 = 0 to 2000 {
      %0 = affine.load %arg9[%arg12] : memref<2000xf64>
      %1 = affine.load %arg11[%arg12] : memref<2000xf64>
      %2 = arith.addf %0, %1 : f64
      affine.store %2, %arg9[%arg12] : memref<2000xf64>
    }
    affine.for %arg12 = 0 to 2000 {
      affine.for %arg13 = 0 to 2000 {
        %0 = affine.load %arg8[%arg12] : memref<2000xf64>
        %1 = affine.load %arg3[%arg12, %arg13] : memref<2000x2000xf64>
        %2 = arith.mulf %arg1, %1 : f64
        %3 = affine.load %arg9[%arg13] : memref<2000xf64>
        %4 = arith.mulf %2, %3 : f64
        %5 = arith.addf %0, %4 : f64
        affine.store %5, %arg8[%arg12] : memref<2000xf64>
      }
    }
    return
  }

  func.func @syrk(%arg0: i32, %arg1: i32, %arg2: f64, %arg3: f64, %arg4: memref<1200x1200xf64>, %arg5: memref<1200x1000xf64>) attributes {llvm.linkage = #llvm.linkage<external>} {
    affine.for %arg6 = 0 to 1200 {
      affine.for %arg7 = 0 to #map(%arg6) {
        %0 = affine.load %arg4[%arg6, %arg7] : memref<1200x1200xf64>
        %1 = arith.mulf %0, %arg3 : f64
        affine.store %1, %arg4[%arg6, %arg7] : memref<1200x1200xf64>
      }
      affine.for %arg7 = 0 to 1000 {
        affine.for %arg8 = 0 to #map(%arg6) {
          %0 = affine.load %arg5[%arg6, %arg7] : memref<1200x1000xf64>
          %1 = arith.mulf %arg2, %0 : f64
          %2 = affine.load %arg5[%arg8, %arg7] : memref<1200x1000xf64>
          %3 = arith.mulf %1, %2 : f64
          %4 = affine.load %arg4[%arg6, %arg8] : memref<1200x1200xf64>
          %5 = arith.addf %4, %3 : f64
          affine.store %5, %arg4[%arg6, %arg8] : memref<1200x1200xf64>
        }
      }
    }
    return
  }

  func.func @syr2k(%arg0: i32, %arg1: i32, %arg2: f64, %arg3: f64, %arg4: memref<1200x1200xf64>, %arg5: memref<1200x1000xf64>, %arg6: memref<1200x1000xf64>) attributes {llvm.linkage = #llvm.linkage<external>} {
    affine.for %arg7 = 0 to 1200 {
      affine.for %arg8 = 0 to #map(%arg7) {
        %0 = affine.load %arg4[%arg7, %arg8] : memref<1200x1200xf64>
        %1 = arith.mulf %0, %arg3 : f64
        affine.store %1, %arg4[%arg7, %arg8] : memref<1200x1200xf64>
      }
      affine.for %arg8 = 0 to 1000 {
        affine.for %arg9 = 0 to #map(%arg7) {
          %0 = affine.load %arg5[%arg9, %arg8] : memref<1200x1000xf64>
          %1 = arith.mulf %0, %arg2 : f64
          %2 = affine.load %arg6[%arg7, %arg8] : memref<1200x1000xf64>
          %3 = arith.mulf %1, %2 : f64
          %4 = affine.load %arg6[%arg9, %arg8] : memref<1200x1000xf64>
          %5 = arith.mulf %4, %arg2 : f64
          %6 = affine.load %arg5[%arg7, %arg8] : memref<1200x1000xf64>
          %7 = arith.mulf %5, %6 : f64
          %8 = arith.addf %3, %7 : f64
          %9 = affine.load %arg4[%arg7, %arg9] : memref<1200x1200xf64>
          %10 = arith.addf %9, %8 : f64
          affine.store %10, %arg4[%arg7, %arg9] : memref<1200x1200xf64>
        }
      }
    }
    return
  }

  func.func @symm(%arg0: i32, %arg1: i32, %arg2: f64, %arg3: f64, %arg4: memref<1000x1200xf64>, %arg5: memref<1000x1000xf64> {irsynth.symmetric}, %arg6: memref<1000x1200xf64>) attributes {llvm.linkage = #llvm.linkage<external>} {
    %cst = arith.constant 0.000000e+00 : f64
    %alloca = memref.alloca() : memref<f64>
    %0 = llvm.mlir.undef : f64
    affine.store %0, %alloca[] : memref<f64>
    affine.for %arg7 = 0 to 1000 {
      affine.for %arg8 = 0 to 1200 {
        affine.store %cst, %alloca[] : memref<f64>
        affine.for %arg9 = 0 to #map1(%arg7) {
          %11 = affine.load %arg6[%arg7, %arg8] : memref<1000x1200xf64>
          %12 = arith.mulf %arg2, %11 : f64
          %13 = affine.load %arg5[%arg7, %arg9] : memref<1000x1000xf64>
          %14 = arith.mulf %12, %13 : f64
          %15 = affine.load %arg4[%arg9, %arg8] : memref<1000x1200xf64>
          %16 = arith.addf %15, %14 : f64
          affine.store %16, %arg4[%arg9, %arg8] : memref<1000x1200xf64>
          %17 = affine.load %arg6[%arg9, %arg8] : memref<1000x1200xf64>
          %18 = affine.load %arg5[%arg7, %arg9] : memref<1000x1000xf64>
          %19 = arith.mulf %17, %18 : f64
          %20 = affine.load %alloca[] : memref<f64>
          %21 = arith.addf %20, %19 : f64
          affine.store %21, %alloca[] : memref<f64>
        }
        %1 = affine.load %arg4[%arg7, %arg8] : memref<1000x1200xf64>
        %2 = arith.mulf %arg3, %1 : f64
        %3 = affine.load %arg6[%arg7, %arg8] : memref<1000x1200xf64>
        %4 = arith.mulf %arg2, %3 : f64
        %5 = affine.load %arg5[%arg7, %arg7] : memref<1000x1000xf64>
        %6 = arith.mulf %4, %5 : f64
        %7 = arith.addf %2, %6 : f64
        %8 = affine.load %alloca[] : memref<f64>
        %9 = arith.mulf %arg2, %8 : f64
        %10 = arith.addf %7, %9 : f64
        affine.store %10, %arg4[%arg7, %arg8] : memref<1000x1200xf64>
      }
    }
    return
  }

  func.func @trmm(%arg0: i32, %arg1: i32, %arg2: f64, %arg3: memref<1000x1000xf64> {irsynth.lower_triangular}, %arg4: memref<1000x1200xf64>) attributes {llvm.linkage = #llvm.linkage<external>} {
    affine.for %arg5 = 0 to 1000 {
      affine.for %arg6 = 0 to 1200 {
        affine.for %arg7 = #map(%arg5) to 1000 {
          %2 = affine.load %arg3[%arg7, %arg5] : memref<1000x1000xf64>
          %3 = affine.load %arg4[%arg7, %arg6] : memref<1000x1200xf64>
          %4 = arith.mulf %2, %3 : f64
          %5 = affine.load %arg4[%arg5, %arg6] : memref<1000x1200xf64>
          %6 = arith.addf %5, %4 : f64
          affine.store %6, %arg4[%arg5, %arg6] : memref<1000x1200xf64>
        }
        %0 = affine.load %arg4[%arg5, %arg6] : memref<1000x1200xf64>
        %1 = arith.mulf %arg2, %0 : f64
        affine.store %1, %arg4[%arg5, %arg6] : memref<1000x1200xf64>
      }
    }
    return
  }

  func.func @covariance(%arg0: i32, %arg1: i32, %arg2: f64, %arg3: memref<1400x1200xf64>, %arg4: memref<1200x1200xf64>, %arg5: memref<1200xf64>) attributes {llvm.linkage = #llvm.linkage<external>} {
    %cst = arith.constant 0.000000e+00 : f64
    %cst_0 = arith.constant 1.000000e+00 : f64
    affine.for %arg6 = 0 to 1200 {
      affine.store %cst, %arg5[%arg6] : memref<1200xf64>
      affine.for %arg7 = 0 to 1400 {
        %3 = affine.load %arg3[%arg7, %arg6] : memref<1400x1200xf64>
        %4 = affine.load %arg5[%arg6] : memref<1200xf64>
        %5 = arith.addf %4, %3 : f64
        affine.store %5, %arg5[%arg6] : memref<1200xf64>
      }
      %1 = affine.load %arg5[%arg6] : memref<1200xf64>
      %2 = arith.divf %1, %arg2 : f64
      affine.store %2, %arg5[%arg6] : memref<1200xf64>
    }
    affine.for %arg6 = 0 to 1400 {
      affine.for %arg7 = 0 to 1200 {
        %1 = affine.load %arg5[%arg7] : memref<1200xf64>
        %2 = affine.load %arg3[%arg6, %arg7] : memref<1400x1200xf64>
        %3 = arith.subf %2, %1 : f64
        affine.store %3, %arg3[%arg6, %arg7] : memref<1400x1200xf64>
      }
    }
    %0 = arith.subf %arg2, %cst_0 : f64
    affine.for %arg6 = 0 to 1200 {
      affine.for %arg7 = #map1(%arg6) to 1200 {
        affine.store %cst, %arg4[%arg6, %arg7] : memref<1200x1200xf64>
        affine.for %arg8 = 0 to 1400 {
          %3 = affine.load %arg3[%arg8, %arg6] : memref<1400x1200xf64>
          %4 = affine.load %arg3[%arg8, %arg7] : memref<1400x1200xf64>
          %5 = arith.mulf %3, %4 : f64
          %6 = affine.load %arg4[%arg6, %arg7] : memref<1200x1200xf64>
          %7 = arith.addf %6, %5 : f64
          affine.store %7, %arg4[%arg6, %arg7] : memref<1200x1200xf64>
        }
        %1 = affine.load %arg4[%arg6, %arg7] : memref<1200x1200xf64>
        %2 = arith.divf %1, %0 : f64
        affine.store %2, %arg4[%arg6, %arg7] : memref<1200x1200xf64>
        affine.store %2, %arg4[%arg7, %arg6] : memref<1200x1200xf64>
      }
    }
    return
  }

  func.func @correlation(%arg0: i32, %arg1: i32, %arg2: f64, %arg3: memref<1400x1200xf64>, %arg4: memref<1200x1200xf64>, %arg5: memref<1200xf64>, %arg6: memref<1200xf64>) attributes {llvm.linkage = #llvm.linkage<external>} {
    %cst = arith.constant 0.000000e+00 : f64
    %cst_0 = arith.constant 1.000000e+00 : f64
    %cst_1 = arith.constant 1.000000e-01 : f64
    affine.for %arg7 = 0 to 1200 {
      affine.store %cst, %arg5[%arg7] : memref<1200xf64>
      affine.for %arg8 = 0 to 1400 {
        %3 = affine.load %arg3[%arg8, %arg7] : memref<1400x1200xf64>
        %4 = affine.load %arg5[%arg7] : memref<1200xf64>
        %5 = arith.addf %4, %3 : f64
        affine.store %5, %arg5[%arg7] : memref<1200xf64>
      }
      %1 = affine.load %arg5[%arg7] : memref<1200xf64>
      %2 = arith.divf %1, %arg2 : f64
      affine.store %2, %arg5[%arg7] : memref<1200xf64>
    }
    affine.for %arg7 = 0 to 1200 {
      affine.store %cst, %arg6[%arg7] : memref<1200xf64>
      affine.for %arg8 = 0 to 1400 {
        %6 = affine.load %arg3[%arg8, %arg7] : memref<1400x1200xf64>
        %7 = affine.load %arg5[%arg7] : memref<1200xf64>
        %8 = arith.subf %6, %7 : f64
        %9 = arith.mulf %8, %8 : f64
        %10 = affine.load %arg6[%arg7] : memref<1200xf64>
        %11 = arith.addf %10, %9 : f64
        affine.store %11, %arg6[%arg7] : memref<1200xf64>
      }
      %1 = affine.load %arg6[%arg7] : memref<1200xf64>
      %2 = arith.divf %1, %arg2 : f64
      %3 = math.sqrt %2 : f64
      %4 = arith.cmpf ole, %3, %cst_1 : f64
      %5 = arith.select %4, %cst_0, %3 : f64
      affine.store %5, %arg6[%arg7] : memref<1200xf64>
    }
    %0 = math.sqrt %arg2 : f64
    affine.for %arg7 = 0 to 1400 {
      affine.for %arg8 = 0 to 1200 {
        %1 = affine.load %arg5[%arg8] : memref<1200xf64>
        %2 = affine.load %arg3[%arg7, %arg8] : memref<1400x1200xf64>
        %3 = arith.subf %2, %1 : f64
        affine.store %3, %arg3[%arg7, %arg8] : memref<1400x1200xf64>
        %4 = affine.load %arg6[%arg8] : memref<1200xf64>
        %5 = arith.mulf %0, %4 : f64
        %6 = arith.divf %3, %5 : f64
        affine.store %6, %arg3[%arg7, %arg8] : memref<1400x1200xf64>
      }
    }
    affine.for %arg7 = 0 to 1199 {
      affine.store %cst_0, %arg4[%arg7, %arg7] : memref<1200x1200xf64>
      affine.for %arg8 = #map(%arg7) to 1200 {
        affine.store %cst, %arg4[%arg7, %arg8] : memref<1200x1200xf64>
        affine.for %arg9 = 0 to 1400 {
          %2 = affine.load %arg3[%arg9, %arg7] : memref<1400x1200xf64>
          %3 = affine.load %arg3[%arg9, %arg8] : memref<1400x1200xf64>
          %4 = arith.mulf %2, %3 : f64
          %5 = affine.load %arg4[%arg7, %arg8] : memref<1200x1200xf64>
          %6 = arith.addf %5, %4 : f64
          affine.store %6, %arg4[%arg7, %arg8] : memref<1200x1200xf64>
        }
        %1 = affine.load %arg4[%arg7, %arg8] : memref<1200x1200xf64>
        affine.store %1, %arg4[%arg8, %arg7] : memref<1200x1200xf64>
      }
    }
    affine.store %cst_0, %arg4[1199, 1199] : memref<1200x1200xf64>
    return
  }
}
