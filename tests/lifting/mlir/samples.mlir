// Each public function has its meaning in samples.py.
#next = affine_map<(d0) -> (d0 + 1)>
#window_start = affine_map<(d0) -> (0, d0 - 2)>
#window_stop = affine_map<(d0)[s0] -> (s0, d0 + 3)>
#band = affine_set<(d0, d1)[s0] : (d0 - d1 + 1 >= 0, d1 - d0 + s0 >= 0)>
!row = memref<7xf64>

module @samples attributes {some.note = "a } and a // in a string", some.sizes = dense<[1, 2]> : vector<2xi32>} {
  func.func private @sqrt(f64) -> f64
  func.func private @powf(f32, f32) -> f32 attributes {llvm.readnone}

  func.func @sum_and_peak(%x: !row {llvm.noalias}) -> (f64 {some.unit}, f64) {
    %zero = arith.constant 0.0 : f64
    %lowest = arith.constant 0xFFF0000000000000 : f64
    %0:2 = affine.for %i = 0 to 7 iter_args(%sum = %zero, %peak = %lowest) -> (f64, f64) {
      %1 = affine.load %x[%i] : !row
      %2 = arith.addf %sum, %1 fastmath<nnan,ninf> : f64
      %3 = arith.maximumf %peak, %1 : f64
      affine.yield %2, %3 : f64, f64
    } {some.unroll = 4 : i32}
    return %0#0, %0#1 : f64, f64
  }

  func.func @rotated(%a: f64, %b: f64, %c: f64) -> (f64, f64, f64) {
    %p, %q, %r = affine.for %i = 0 to 4 iter_args(%x = %a, %y = %b, %z = %c) -> (f64, f64, f64) {
      affine.yield %y, %z, %x : f64, f64, f64
    }
    return %p, %q, %r : f64, f64, f64
  }

  func.func @window(%x: memref<?xf64>, %y: memref<?xf64>) {
    %c0 = arith.constant 0 : index
    %n = memref.dim %x, %c0 : memref<?xf64>
    affine.for %i = 0 to %n {
      affine.for %j = max #window_start(%i) to min #window_stop(%i)[%n] {
        %0 = affine.load %x[%j] : memref<?xf64>
        %1 = affine.load %y[%i] : memref<?xf64>
        %2 = arith.addf %1, %0 : f64
        affine.store %2, %y[%i] : memref<?xf64>
      }
    }
    return
  }

  func.func @mirrored_rows(%n: i32, %x: memref<?x7xf64>, %y: memref<?x7xf64>) {
    %0 = arith.index_cast %n : i32 to index
    affine.for %i = 0 to affine_map<()[s0] -> (s0)>()[%0] {
      affine.for %j = 1 to 7 step 2 {
        %1 = affine.load %x[-%i + symbol(%0) - 1, %j] : memref<?x7xf64>
        affine.store %1, %y[%i, %j - 1] : memref<?x7xf64>
      }
    }
    return
  }

  func.func @divisions(%y: memref<9x5xindex>) {
    affine.for %i = -4 to 5 {
      %0 = affine.apply affine_map<(d0) -> (d0 floordiv 3)>(%i)
      %1 = affine.apply affine_map<(d0) -> (-d0 ceildiv 3)>(%i)
      %2 = affine.apply affine_map<(d0) -> (1 + (d0 - 1) * 2 mod 5 - d0)>(%i)
      %3 = affine.min affine_map<(d0) -> (d0, 2, -d0 + 5)>(%i)
      %4 = affine.max affine_map<(i) -> (i * -2, 1)>(%i)
      affine.store %0, %y[%i + 4, 0] : memref<9x5xindex>
      affine.store %1, %y[%i + 4, 1] : memref<9x5xindex>
      affine.store %2, %y[%i + 4, 2] : memref<9x5xindex>
      affine.store %3, %y[%i + 4, 3] : memref<9x5xindex>
      affine.store %4, %y[%i + 4, 4] : memref<9x5xindex>
    }
    return
  }

  func.func @banded(%A: memref<7x7xf64> {irsynth.symmetric}) {
    %c2 = arith.constant 2 : index
    %one = arith.constant 1.0e+00 : f64
    affine.for %i = 0 to 7 {
      affine.for %j = 0 to 7 {
        %0 = affine.if #band(%i, %j)[%c2] -> f64 {
          %1 = affine.load %A[%i, %j] : memref<7x7xf64>
          affine.yield %1 : f64
        } else {
          %1 = arith.constant -2.5e-01 : f64
          affine.yield %1 : f64
        }
        affine.store %0, %A[%i, %j] : memref<7x7xf64>
        affine.if affine_set<(d0, d1) : (d0 - d1 == 0)>(%i, %j) {
          affine.store %one, %A[%i, %j] : memref<7x7xf64>
        }
      }
    }
    return
  }

  func.func @outer_part(%x: !row, %A: memref<7x7xf64>) {
    %c5 = arith.constant 5 : index
    affine.parallel (%i, %j) = (0, max(1, symbol(%c5) - 3)) to (min(7, symbol(%c5)), 7) step (2, 1) {
      %0 = affine.load %x[%i] : !row
      %1 = affine.load %x[%j] : !row
      %2 = arith.mulf %0, %1 : f64
      affine.store %2, %A[%i, %j] : memref<7x7xf64>
    }
    return
  }

  func.func @positives(%x: !row, %y: !row) -> i32 {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %c7 = arith.constant 7 : i32
    %zero = arith.constant 0.0 : f64
    %0 = scf.for %i = %c0 to %c7 step %c1 iter_args(%count = %c0) -> (i32) : i32 {
      %1 = arith.index_cast %i : i32 to index
      %2 = memref.load %x[%1] : !row
      %3 = arith.cmpf ogt, %2, %zero : f64
      %4 = scf.if %3 -> (i32) {
        %5 = arith.addi %count, %c1 overflow<nsw> : i32
        scf.yield %5 : i32
      } else {
        memref.store %2, %y[%1] : !row
        scf.yield %count : i32
      }
      scf.yield %4 : i32
    }
    return %0 : i32
  }

  func.func @doubled_copy(%x: memref<?x3xf64>) -> memref<?x3xf64> {
    %c0 = arith.constant 0 : index
    %n = memref.dim %x, %c0 : memref<?x3xf64>
    %0 = memref.alloc(%n) {alignment = 64 : i64} : memref<?x3xf64>
    %1 = memref.alloc(%n) : memref<?x3xf64>
    memref.copy %x, %1 : memref<?x3xf64> to memref<?x3xf64>
    %2 = memref.cast %1 : memref<?x3xf64> to memref<?x?xf64>
    %rows = memref.dim %2, %c0 : memref<?x?xf64>
    affine.for %i = 0 to %rows {
      affine.for %j = 0 to 3 {
        %3 = affine.load %2[%i, %j] : memref<?x?xf64>
        %4 = arith.addf %3, %3 : f64
        affine.store %4, %0[%i, %j] : memref<?x3xf64>
      }
    }
    memref.dealloc %1 : memref<?x3xf64>
    return %0 : memref<?x3xf64>
  }

  func.func @last_and_total(%x: !row, %total: memref<f64>) -> memref<f64> {
    %0 = memref.alloca() : memref<f64>
    %1 = llvm.mlir.undef : f64
    affine.store %1, %0[] : memref<f64>
    affine.for %i = 0 to 6 {
      affine.for %j = #next(%i) to 7 {
        %2 = affine.load %x[%j] : !row
        %3 = affine.load %total[] : memref<f64>
        %4 = arith.addf %3, %2 : f64
        affine.store %4, %total[] : memref<f64>
        affine.store %2, %0[] : memref<f64>
      }
    }
    return %0 : memref<f64>
  }

  func.func private @length(%x: !row) -> f64 {
    %zero = arith.constant 0.0 : f64
    %0 = affine.for %i = 0 to 7 iter_args(%sum = %zero) -> f64 {
      %1 = affine.load %x[%i] : !row
      %2 = math.fma %1, %1, %sum : f64
      affine.yield %2 : f64
    }
    %1 = call @sqrt(%0) : (f64) -> f64
    return %1 : f64
  }

  func.func @rescaled(%x: !row, %y: !row, %power: f32) {
    %0 = call @length(%x) : (!row) -> f64
    %1 = call @length(%y) : (!row) -> f64
    affine.for %i = 0 to 7 {
      %2 = func.call @powf(%power, %power) : (f32, f32) -> f32
      %3 = arith.extf %2 : f32 to f64
      %4 = affine.load %x[%i] : !row
      %5 = scf.execute_region -> f64 {
        %7 = arith.divf %1, %0 : f64
        %8 = arith.mulf %7, %4 : f64
        scf.yield %8 : f64
      }
      %6 = arith.addf %5, %3 : f64
      affine.store %6, %x[%i] : !row
    }
    return
  }
}
